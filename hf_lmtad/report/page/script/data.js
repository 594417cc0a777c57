// The data that the page holds, as objects.
import { byId } from "./dom.js";

export const contents = JSON.parse(byId("contents").textContent);

function records({ columns, rows }) {
  return rows.map((row) => Object.fromEntries(columns.map((name, i) => [name, row[i]])));
}

/** Undoes the storing of each number as its difference from the one `stride` places before. */
export function runningSums(steps, stride = 1) {
  const sums = [];
  for (const [i, step] of steps.entries()) sums.push(step + (sums[i - stride] ?? 0));
  return sums;
}

/** All times on the page are readings of the local clock, in milliseconds, as if that clock were UTC. */
export function clockTime(iso) {
  return Date.parse(`${iso?.slice(0, 19)}Z`);
}

/** A finding's or an event's position, or null. */
export function positionOf(item) {
  const position = contents.geographic ? [item.lon, item.lat] : [item.x, item.y];
  return position.every(Number.isFinite) ? position : null;
}

function withTimes(item) {
  return { ...item, start: clockTime(item.start_time), end: clockTime(item.end_time) };
}

export const findings = records(contents.findings).map((row, i) => ({
  ...withTimes(row),
  trajectoryScore: contents.trajectory_scores[i],
  kinds: [row.kind, ...(row.other_kinds?.match(/[^,]+/g) ?? [])],
  isFault: row.category === "position",
}));
export const earlierRows = records(contents.earlier);
export const events = contents.events.map(withTimes);
export const movers = contents.movers.filter((mover) => mover.id);

export const findingById = new Map(findings.map((finding) => [finding.finding_id, finding]));
export const eventById = new Map(events.map((event) => [event.event_id, event]));
export const moverById = new Map(contents.movers.map((mover) => [mover.id, mover]));
export const findingsByMover = Map.groupBy(findings, (finding) => finding.user_id ?? "");

/** [value, count] pairs, the commonest first. */
export function tally(values) {
  const groups = Map.groupBy(values, (value) => value);
  return [...groups].map(([value, same]) => [value, same.length]).sort((a, b) => b[1] - a[1]);
}

const HUES = 8;
const kindsInOrder = [false, true].flatMap((isFault) =>
  tally(findings.filter((finding) => finding.isFault === isFault).map((finding) => finding.kind)).map(([kind]) => kind),
);

/** The name of a variable of the style sheet. */
export function hueAt(index) {
  return index >= 0 && index < HUES ? `hue-${index}` : "hue-other";
}

export function hueOfKind(kind) {
  return hueAt(kindsInOrder.indexOf(kind));
}

export function hueStyle(hue) {
  return `--hue: var(--${hue})`;
}
