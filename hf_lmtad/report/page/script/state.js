// What is selected and filtered. The URL holds all of it, and everything on screen is drawn from this alone.
import { clockTime, contents, eventById, events, findingById, findings, movers, positionOf } from "./data.js";
import { isSetAside, reviewOf } from "./verdicts.js";
import { MINUTE, moverWords, spaced, whoWords } from "./words.js";

export const FILTERS = ["text", "kind", "mover", "event", "from", "to", "area", "show"];
export const NO_FILTERS = Object.fromEntries(FILTERS.map((name) => [name, ""]));
const STATE_KEYS = ["list", "finding", ...FILTERS];
const LISTS = ["behaviour", "faults", "movers", "events"];
const USUAL_LIST = findings.length && findings.every((finding) => finding.isFault) ? "faults" : "behaviour";

export const state = {};

export function listOf(finding) {
  return finding.isFault ? "faults" : "behaviour";
}

/** [west, south, east, north], or null. */
export function areaOf(given) {
  const sides = given.area.split(",").map(Number);
  return sides.length === 4 && sides.every(Number.isFinite) ? sides : null;
}

function isInArea(item, area) {
  const [west, south, east, north] = area;
  const [x, y] = positionOf(item) ?? [];
  const eastward = contents.geographic ? (((x - west) % 360) + 360) % 360 : x - west;
  return eastward >= 0 && eastward <= east - west && y >= south && y <= north;
}

/** A test of findings and events, by time, area and the words that `describe` gives. */
function commonTest(given, describe) {
  const [area, from, to] = [areaOf(given), clockTime(given.from), clockTime(given.to) + MINUTE];
  return (item) =>
    (!area || isInArea(item, area)) &&
    (Number.isNaN(from) || item.end >= from) &&
    (Number.isNaN(to) || item.start < to) &&
    (!given.text || hasWords(given.text, describe(item)));
}

function hasWords(text, parts) {
  const whole = parts.join(" ").toLowerCase();
  return text
    .toLowerCase()
    .split(/\s+/)
    .every((word) => whole.includes(word));
}

function hasVerdict(finding, show) {
  if (show === "") return !isSetAside(finding);
  return show === "all" || (reviewOf(finding).verdict || "open") === show;
}

function findingTest(given) {
  const common = commonTest(given, (finding) => [
    ...[whoWords(finding), finding.trajectory_id, finding.finding_id, finding.start_time, finding.text],
    ...[reviewOf(finding).note, ...finding.kinds.map(spaced)],
  ]);
  return (finding) =>
    (!given.kind || finding.kinds.includes(given.kind)) &&
    (!given.mover || finding.user_id === given.mover) &&
    (!given.event || finding.event_id === given.event) &&
    // The selected finding stays whatever its verdict, so that a slip can be undone and a note added.
    (finding.finding_id === given.finding || hasVerdict(finding, given.show)) &&
    common(finding);
}

/** The entries of each list that pass the filters, as they would with these `changes`. */
export function filtered(changes = {}) {
  const given = { ...state, ...changes };
  const passing = findings.filter(findingTest(given));
  const eventTest = commonTest(given, (event) => [
    event.kind,
    event.text,
    ...event.user_ids.map((id) => moverWords(id)),
  ]);
  const byFinding = ["kind", "from", "to", "area", "show"].some((name) => given[name]);
  const withFindings = new Set(passing.map((finding) => finding.user_id));
  return {
    behaviour: passing.filter((finding) => !finding.isFault),
    faults: passing.filter((finding) => finding.isFault),
    events: events.filter(
      (event) =>
        (!given.kind || event.kind === given.kind) &&
        (!given.mover || event.user_ids.includes(given.mover)) &&
        eventTest(event),
    ),
    movers: movers.filter(
      (mover) =>
        (!byFinding || withFindings.has(mover.id)) &&
        (eventById.get(given.event)?.user_ids.includes(mover.id) ?? true) &&
        hasWords(given.text, [moverWords(mover.id), mover.text]),
    ),
  };
}

/** The findings that go with the open list. Movers and events are shown with their behaviour. */
export function findingsIn(lists) {
  return state.list === "faults" ? lists.faults : lists.behaviour;
}

/** A finding that the filters hide is never selected. */
function settled(given) {
  const finding = findingById.get(given.finding);
  if (finding && findingTest(given)(finding)) return { ...given, list: listOf(finding) };
  return { ...given, finding: "", list: LISTS.includes(given.list) ? given.list : USUAL_LIST };
}

export function readUrl() {
  const query = new URLSearchParams(location.hash.slice(1));
  Object.assign(state, settled(Object.fromEntries(STATE_KEYS.map((name) => [name, query.get(name) ?? ""]))));
}

/** The link to the present state with these changes. */
export function linkTo(changes) {
  const next = settled({ ...state, ...changes });
  if (next.finding || next.list === USUAL_LIST) next.list = "";
  return `#${new URLSearchParams(STATE_KEYS.filter((name) => next[name]).map((name) => [name, next[name]]))}`;
}

/** It keeps the filters if the finding passes them. */
export function findingLink(finding) {
  const changes = { finding: finding.finding_id };
  return linkTo(findingTest({ ...state, ...changes })(finding) ? changes : { ...NO_FILTERS, ...changes });
}

export function moverLink(id) {
  return linkTo({ ...NO_FILTERS, finding: "", mover: id, list: state.list === "movers" ? "movers" : "" });
}

export function eventLink(id) {
  return linkTo({ ...NO_FILTERS, finding: "", event: id, list: state.list === "events" ? "events" : "" });
}
