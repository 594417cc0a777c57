// Names, times and quantities as people say them.
import { contents, events, findings, moverById, positionOf } from "./data.js";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

function timeFormat(options) {
  const format = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
  return (time) => format.format(time).replace(",", "").replace("Sept", "Sep");
}

export const dateWords = timeFormat({ weekday: "short", day: "numeric", month: "short", year: "numeric" });
export const dayWords = timeFormat({ day: "numeric", month: "short" });
export const monthWords = timeFormat({ month: "short", year: "numeric" });
export const clockWords = timeFormat({ hour: "2-digit", minute: "2-digit" });

export function spaced(name) {
  return name.replaceAll("_", " ");
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function numberWords(value) {
  return value.toLocaleString(
    "en-GB",
    Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  );
}

export function counted(count, noun) {
  return `${numberWords(count)} ${noun}${count === 1 || noun === "aircraft" ? "" : "s"}`;
}

export function joined(...parts) {
  return parts.filter(Boolean).join(" · ");
}

export function zoneWords(iso) {
  const [, sign, hours, minutes] = iso.match(/([+-])(\d\d):(\d\d)(?::\d\d)?$/) ?? [];
  if (!sign) return "zone not stated";
  if (hours === "00" && minutes === "00") return "UTC";
  return `UTC${sign === "-" ? "−" : "+"}${Number(hours)}${minutes === "00" ? "" : `:${minutes}`}`;
}

function zoneAfterTime(iso) {
  return zoneWords(iso).startsWith("UTC") ? zoneWords(iso) : `(${zoneWords(iso)})`;
}

const zones = new Set(
  [...findings, ...events].filter((item) => item.start_time).map((item) => zoneWords(item.start_time)),
);
export const pageZone = zones.size > 1 ? "local time" : ([...zones][0] ?? "");

export function durationWords(length) {
  const units = [
    [DAY, "days"],
    [HOUR, "h"],
    [MINUTE, "min"],
  ];
  const [size, unit] = units.find(([size]) => length >= 2 * size) ?? [1000, "s"];
  return `${Math.round(length / size)} ${unit}`;
}

export function startWords(item) {
  return item.start_time ? `${dateWords(item.start)}, ${clockWords(item.start)} ${zoneAfterTime(item.start_time)}` : "";
}

export function periodWords(item) {
  if (!(item.end > item.start)) return startWords(item);
  const endDate = dateWords(item.end) === dateWords(item.start) ? "" : `${dateWords(item.end)}, `;
  const period = `${dateWords(item.start)}, ${clockWords(item.start)} to ${endDate}${clockWords(item.end)}`;
  // An episode's own words say how long it lasted, and may count whole days.
  const length = item.kind !== "episode" && durationWords(item.end - item.start);
  return joined(`${period} ${zoneAfterTime(item.start_time)}`, length);
}

export function placeWords(item) {
  const position = positionOf(item);
  if (!position) return "";
  const [x, y] = position;
  if (!contents.geographic) return `x ${numberWords(x)} m, y ${numberWords(y)} m`;
  return `${Math.abs(y).toFixed(4)}° ${y < 0 ? "S" : "N"}, ${Math.abs(x).toFixed(4)}° ${x < 0 ? "W" : "E"}`;
}

export const MOVER_NOUN = contents.mover ?? (contents.is_route ? "mover" : "user");

/** A bare number is easier to read after a noun. */
export function moverWords(id, name = moverById.get(id)?.name) {
  if (name && name !== id) return `${name} (${id})`;
  return /^\d+$/.test(id) ? `${capitalised(MOVER_NOUN)} ${id}` : id;
}

export function whoWords(finding) {
  if (finding.user_id) return moverWords(finding.user_id, finding.name ?? undefined);
  return finding.name ?? finding.trajectory_id.replace(/^\d+$/, "Trip $&");
}
