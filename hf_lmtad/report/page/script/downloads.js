// The files that the page saves.
import { contents, earlierRows, findings } from "./data.js";
import { html } from "./dom.js";
import { filtered, state } from "./state.js";
import { reviewOf } from "./verdicts.js";

const LIST_COLUMNS = {
  movers: ["user_id", "name", "trajectories", "flagged", "score", "text"],
  events: [
    "event_id",
    "kind",
    "start_time",
    "end_time",
    ...(contents.geographic ? ["lat", "lon"] : ["x", "y"]),
    "radius_m",
    "user_ids",
    "score",
    "text",
  ],
};

function saveFile(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** As in output/spreadsheet.py, text that a spreadsheet would run gets an apostrophe. */
function csvCell(value) {
  if (typeof value === "number") return value;
  const text = Array.isArray(value) ? JSON.stringify(value) : (value ?? "");
  const wouldRun = /^(\s*[=+\-@]|[\t\r])/.test(text) && !/^-\d+(\.\d+)?$/.test(text);
  return text && `"${wouldRun ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function saveCsv(name, columns, rows) {
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  const text = lines.map((cells) => `${cells.map(csvCell).join(",")}\n`).join("");
  const byteOrderMark = /\P{ASCII}/u.test(text) ? "\ufeff" : "";
  saveFile(name, "text/csv", byteOrderMark + text);
}

function reviewedRow(finding) {
  return { ...finding, ...reviewOf(finding) };
}

/** Every finding, whatever the filters, and the verdicts of earlier runs. */
export function saveVerdicts() {
  saveCsv("reviewed.csv", contents.findings.columns, [...findings.map(reviewedRow), ...earlierRows]);
}

function openList() {
  const entries = filtered()[state.list];
  const columns = LIST_COLUMNS[state.list];
  if (!columns) return { name: "findings", columns: contents.findings.columns, rows: entries.map(reviewedRow) };
  return { name: state.list, columns, rows: entries.map((entry) => ({ user_id: entry.id, ...entry })) };
}

export function saveListAsCsv() {
  const { name, columns, rows } = openList();
  saveCsv(`${name}-filtered.csv`, columns, rows);
}

export function saveListAsGeojson() {
  const { name, columns, rows } = openList();
  const features = rows.map((row) => ({
    type: "Feature",
    geometry: row.lon === null ? null : { type: "Point", coordinates: [row.lon, row.lat] },
    properties: Object.fromEntries(columns.map((column) => [column, row[column]])),
  }));
  saveFile(`${name}-filtered.geojson`, "application/geo+json", JSON.stringify({ type: "FeatureCollection", features }));
}
