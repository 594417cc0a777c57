// The view with no finding selected: all that passes the filters, or one mover, or one event.
import { historyPanel, whenPanel } from "./charts.js";
import { clockTime, contents, eventById, findings, hueOfKind, hueStyle, moverById, tally } from "./data.js";
import { html, panel } from "./dom.js";
import {
  eventEntry,
  eventTitle,
  findingEntry,
  kindBadge,
  moverEntry,
  moverFacts,
  scoreWords,
  TRAJECTORY_NOUN,
} from "./entries.js";
import { listScene } from "./scenes.js";
import { eventLink, findingLink, findingsIn, linkTo, moverLink, state } from "./state.js";
import {
  capitalised,
  counted,
  dateWords,
  joined,
  moverWords,
  numberWords,
  periodWords,
  placeWords,
  spaced,
  startWords,
  whoWords,
} from "./words.js";

const TOP_ENTRIES = 4;
const MOST_NAMED = 12;

function headRow(...children) {
  return html("div", { class: "row" }, children);
}

function summaryHead(title, item) {
  return [
    headRow(html("h2", { id: "who" }, title), item.kind && kindBadge(item.kind)),
    item.text && html("p", { class: "text", id: "what" }, capitalised(item.text)),
  ];
}

function moverHead(mover) {
  return [
    headRow(html("a", { href: linkTo({ mover: "" }) }, "‹ All movers")),
    summaryHead(moverWords(mover.id), mover),
    html("p", { class: "facts" }, moverFacts(mover)),
  ];
}

/** What the mover's words rest on, as it may have no findings. */
function oddestPanel(mover) {
  const row = (one) => {
    const start = clockTime(one.start_time);
    const when = one.start_time && (contents.is_route ? startWords({ ...one, start }) : dateWords(start));
    const name = [when, contents.is_route && html("small", { class: "line" }, one.trajectory_id)];
    const cells = [name, spaced(one.kinds).replaceAll(",", ", ")];
    return html(
      "tr",
      {},
      cells.map((cell) => html("td", {}, cell)),
    );
  };
  const headings = html(
    "tr",
    {},
    [capitalised(TRAJECTORY_NOUN), "Odd in"].map((text) => html("th", {}, text)),
  );
  const table = html("table", { id: "oddest" }, headings, mover.oddest.map(row));
  return mover.oddest.length > 0 && panel(`Oddest ${TRAJECTORY_NOUN}s`, "by behaviour, flagged or not", table);
}

function eventHead(event) {
  const unnamed = event.user_ids.length - MOST_NAMED;
  return [
    headRow(html("a", { href: linkTo({ event: "", list: "events" }) }, "‹ All events")),
    summaryHead(eventTitle(event), event),
    html("p", { class: "facts" }, joined(whenAndWhere(event), scoreWords(event))),
    headRow(
      event.user_ids.slice(0, MOST_NAMED).map((id) => html("a", { href: moverLink(id) }, moverWords(id))),
      unnamed > 0 && html("a", { href: linkTo({ list: "movers" }) }, `and ${numberWords(unnamed)} more`),
    ),
  ];
}

function whenAndWhere(item) {
  return joined(periodWords(item), placeWords(item));
}

function strongestHead(shown, noun, titleOf, linkOf, factsOf = whenAndWhere) {
  const [top] = shown;
  return [
    html("small", {}, shown.length > 1 ? `The strongest of ${counted(shown.length, noun)}` : `The only ${noun} listed`),
    summaryHead(html("a", { href: linkOf(top) }, titleOf(top)), top),
    html("p", { class: "facts" }, factsOf(top)),
    headRow(html("a", { id: "begin", href: linkOf(top) }, "Review it ›")),
  ];
}

/** What befell many at once may matter more than any one finding, so it is on the first screen too. */
function topEventLine([top]) {
  const link = top && html("a", { href: eventLink(top.event_id) }, "The strongest event");
  return top && html("p", { id: "top-event" }, link, `, ${startWords(top)}: ${top.text}`);
}

function emptyHead() {
  if (findings.length) return html("h2", { id: "who" }, "No findings are left in this list");
  const title = contents.highest.length ? "Nothing was flagged" : "Nothing could be scored";
  const advice = contents.highest.length
    ? "A higher --alert-rate flags and explains more."
    : "The notes below say why.";
  return summaryHead(title, { text: advice });
}

/** Bars that filter by kind. A finding counts under each of its kinds, as in the filter. */
function kindBars(shown, list) {
  const counts = tally(shown.flatMap((finding) => finding.kinds));
  const bar = ([kind, count]) =>
    html(
      "a",
      { href: linkTo({ kind, list }), style: hueStyle(hueOfKind(kind)) },
      html("span", {}, spaced(kind)),
      html("i", { style: `width: ${(100 * count) / counts[0][1]}%` }),
      html("span", {}, numberWords(count)),
    );
  return html("div", { class: "bars", id: `${list}-kinds` }, counts.map(bar));
}

function topPanel(heading, list, entries, entryOf) {
  const all = html("a", { href: linkTo({ list }) }, `all ${numberWords(entries.length)}`);
  return entries.length > 0 && panel(heading, all, entries.slice(0, TOP_ENTRIES).map(entryOf));
}

function highestPanel() {
  const row = (one) => html("tr", {}, html("td", {}, one.trajectory_id), html("td", {}, one.score.toFixed(1)));
  return (
    contents.highest.length > 0 &&
    panel("The highest scores", "", html("table", { id: "highest" }, contents.highest.map(row)))
  );
}

function overviewHead(lists, mover, event) {
  if (event) return eventHead(event);
  if (mover) return moverHead(mover);
  const shown = findingsIn(lists);
  if (lists.events.length && (state.list === "events" || !shown.length)) {
    return strongestHead(lists.events, "event", eventTitle, (top) => eventLink(top.event_id));
  }
  if (lists.movers.length && state.list === "movers") {
    const [titleOf, linkOf] = [(top) => moverWords(top.id), (top) => moverLink(top.id)];
    return strongestHead(lists.movers, "mover", titleOf, linkOf, moverFacts);
  }
  if (!shown.length) return emptyHead();
  if (state.list === "faults") return strongestHead(shown, "data fault", whoWords, findingLink);
  return [strongestHead(shown, "finding", whoWords, findingLink), topEventLine(lists.events)];
}

export function overview(lists) {
  const shown = findingsIn(lists);
  const [mover, event] = [state.mover && moverById.get(state.mover), eventById.get(state.event)];
  const faults = html("a", { href: linkTo({ list: "faults" }) }, counted(lists.faults.length, "doubtful position"));
  return {
    head: overviewHead(lists, mover, event),
    scene: listScene(lists),
    beside: [
      mover ? [historyPanel(mover), oddestPanel(mover)] : whenPanel(shown),
      lists.behaviour.length > 0 &&
        panel("Unusual behaviour", "by kind; a finding may have several", kindBars(lists.behaviour, "behaviour")),
      lists.faults.length > 0 && panel("Data faults", faults, kindBars(lists.faults, "faults")),
      highestPanel(),
    ],
    below: [
      (mover || event) &&
        ["movers", "events"].includes(state.list) &&
        topPanel(
          event ? "Its movers' findings at that time" : "Its findings",
          "behaviour",
          lists.behaviour,
          findingEntry,
        ),
      !mover && topPanel(event ? "Its movers" : "Top movers", "movers", lists.movers, moverEntry),
      !event && topPanel(mover ? "Its events" : "Top events", "events", lists.events, eventEntry),
    ],
  };
}
