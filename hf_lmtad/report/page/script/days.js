// A day's visits, against the same user's usual days and against what the model expected.
import { drawing } from "./axes.js";
import { clockTime, contents, hueAt, hueStyle, tally } from "./data.js";
import { html, legendKey, panel, svg } from "./dom.js";
import { clockWords, DAY, dateWords, durationWords, HOUR, joined, spaced, zoneWords } from "./words.js";

const STRIP_PIXELS = 20;
const STRIP_LABEL_PIXELS = 74;

function dateTime(date) {
  return clockTime(`${date}T00:00:00`);
}

/** A strip for each day, with a block for each visit. */
export function stripsPanel(finding, day) {
  const visits = [...day.days, ...day.usual_days].flatMap((one) => one.visits);
  if (!visits.some((visit) => visit.local_s !== null)) return null;
  const places = tally(visits.map((visit) => visit.place)).map(([place]) => place);
  const hueOfPlace = (place) => hueAt([4, 3, 1, 2, 5, 6, 7][places.indexOf(place)]);
  const rows = [day.days.length > 1 ? "Days of the episode" : "This day", ...day.days];
  if (day.usual_days.length) rows.push("Their usual days", ...day.usual_days);
  const height = (rows.length + 1) * STRIP_PIXELS;

  function strip(one, top, x) {
    const start = dateTime(one.date) + contents.day_start_hour * HOUR;
    const blocks = one.visits.map((visit, i) => {
      const from = visit.local_s * 1000 - start;
      const next = i + 1 < one.visits.length ? one.visits[i + 1].local_s * 1000 - start : DAY;
      const to = visit.duration_s === null ? next : Math.min(from + visit.duration_s * 1000, next);
      const box = { x: x(from), y: top, width: Math.max(x(to) - x(from) - 1, 3), height: STRIP_PIXELS - 5 };
      const title = svg("title", {}, `${clockWords(visit.local_s * 1000)} ${visit.place}`);
      return svg("rect", { class: "block", style: hueStyle(hueOfPlace(visit.place)), ...box }, title);
    });
    return [
      svg("text", { x: 0, y: top + 12 }, dateWords(dateTime(one.date)).slice(0, -5)),
      svg("path", { class: "rule", d: `M${x(0)},${top + 7.5}H${x(DAY)}` }),
      blocks,
    ];
  }

  const holder = drawing(
    (width) => {
      const x = (time) => STRIP_LABEL_PIXELS + (time / DAY) * (width - STRIP_LABEL_PIXELS);
      const tick = (hour) =>
        svg(
          "text",
          { x: x(hour * HOUR), y: height - 5, "text-anchor": "middle" },
          clockWords((hour + contents.day_start_hour) * HOUR),
        );
      return [
        rows.map((row, i) =>
          typeof row === "string"
            ? svg("text", { class: i ? "label" : "label loud", x: 0, y: i * STRIP_PIXELS + 13 }, row)
            : strip(row, i * STRIP_PIXELS, x),
        ),
        [0, 6, 12, 18].map(tick),
      ];
    },
    { id: "strips", style: `height: ${height}px` },
  );
  const keys = places.slice(0, 7).map((place) => place && legendKey(hueOfPlace(place), place));
  if (places.length > 7) keys.push(legendKey("hue-other", "other places"));
  return panel("Against the usual", zoneWords(finding.start_time), holder, html("div", { class: "keys" }, keys));
}

function surpriseWords({ field, seen, expected, chance }) {
  return html("div", {}, `${spaced(field)}: ${expected} (${Math.round(chance * 100)}%), not ${seen}`);
}

export function visitsPanel(day) {
  const cells = (...values) => values.map((value) => html("td", {}, value));
  const rows = day.visits.map((visit) =>
    html(
      "tr",
      { class: visit.odd ? "odd" : undefined },
      cells(
        visit.local_s !== null && clockWords(visit.local_s * 1000),
        joined(visit.place, visit.duration_s && durationWords(visit.duration_s * 1000)),
        visit.surprises.map(surpriseWords),
      ),
    ),
  );
  const end = html(
    "tr",
    {},
    cells("", day.visit_count ? "the day's end" : "no visits", day.end_surprises.map(surpriseWords)),
  );
  const headings = html(
    "tr",
    {},
    ["Time", "Place", "The model expected"].map((text) => html("th", {}, text)),
  );
  const hint = day.visits.length < day.visit_count ? `${day.visits.length} of ${day.visit_count}` : "";
  return panel(
    `Visits on ${dateWords(dateTime(day.date))}`,
    hint,
    html("table", { id: "visits" }, headings, rows, end),
  );
}
