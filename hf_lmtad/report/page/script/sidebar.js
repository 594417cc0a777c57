// The tabs, the filters and the list.
import { contents, eventById, events, findings, findingsByMover, movers, tally } from "./data.js";
import { byId, fill, html } from "./dom.js";
import { eventEntry, eventTitle, findingEntry, moverEntry } from "./entries.js";
import { FILTERS, filtered, linkTo, state } from "./state.js";
import { reviewOf } from "./verdicts.js";
import { capitalised, counted, moverWords, numberWords, pageZone, spaced } from "./words.js";

const ENTRIES_AT_ONCE = 100;
const TABS = {
  behaviour: { noun: "finding", entryOf: findingEntry, exists: true },
  faults: { noun: "data fault", entryOf: findingEntry, exists: findings.some((finding) => finding.isFault) },
  movers: { noun: "mover", entryOf: moverEntry, exists: movers.length > 0 },
  events: { noun: "event", entryOf: eventEntry, exists: events.length > 0 },
};
const filterForm = byId("filters");
let entriesWanted = ENTRIES_AT_ONCE;

/** `go(link, replace)` opens a link of the page. */
export function setUpFilters(go) {
  const kinds = tally([...findings, ...events].flatMap((item) => item.kinds ?? item.kind)).map(
    ([kind]) => new Option(spaced(kind), kind),
  );
  fill(filterForm.elements.kind, new Option("Any kind", ""), kinds);
  const ids = [...new Set([...findingsByMover.keys(), ...movers.map((mover) => mover.id)])].filter(Boolean);
  const named = ids.map((id) => new Option(moverWords(id), id));
  const collator = new Intl.Collator("en", { numeric: true });
  fill(
    filterForm.elements.mover,
    new Option("Any", ""),
    named.sort((a, b) => collator.compare(a.text, b.text)),
  );
  for (const label of filterForm.querySelectorAll(".zone")) label.textContent = pageZone && `(${pageZone})`;
  filterForm.addEventListener("submit", (event) => event.preventDefault());
  filterForm.addEventListener("input", ({ target }) => {
    // One step of Back undoes a whole typed word or date.
    const goesOnTyping = target.tagName === "INPUT" && state[target.name] !== "";
    const selection = target.name === "show" ? { finding: "" } : {};
    go(linkTo({ [target.name]: target.value, ...selection }), goesOnTyping);
  });
}

function chipWords(name, value) {
  if (name === "area") return "in the drawn area";
  if (name === "mover") return moverWords(value);
  if (name === "event") return `event: ${eventById.has(value) ? eventTitle(eventById.get(value)) : value}`;
  if (name === "from" || name === "to") return `${name} ${value.replace("T", " ")}, ${pageZone}`;
  return name === "text" ? `“${value}”` : spaced(value);
}

function drawFilters() {
  for (const control of filterForm.elements) {
    if (control.value !== state[control.name]) control.value = state[control.name];
  }
  const chip = (name) =>
    html("a", { href: linkTo({ [name]: "" }), title: "Remove this filter" }, `${chipWords(name, state[name])} ✕`);
  fill(byId("chips"), FILTERS.filter((name) => state[name]).map(chip));
}

function drawTabs(lists) {
  const tab = (list) =>
    html(
      "a",
      { href: linkTo({ list, finding: "" }), "aria-current": list === state.list },
      `${capitalised(list)} `,
      html("small", {}, numberWords(lists[list].length)),
    );
  fill(
    byId("tabs"),
    Object.keys(TABS)
      .filter((list) => TABS[list].exists)
      .map(tab),
  );
}

function drawList(entries) {
  const list = byId("list");
  const hadFocus = list.contains(document.activeElement);
  const selected = entries.findIndex((one) => one.finding_id === state.finding);
  const shown = entries.slice(0, Math.max(entriesWanted, selected + ENTRIES_AT_ONCE / 2));
  const showMore = () => {
    entriesWanted = shown.length + ENTRIES_AT_ONCE;
    drawList(entries);
  };
  const items = [
    ...shown.map(TABS[state.list].entryOf),
    shown.length < entries.length && html("button", { type: "button", onclick: showMore }, "Show more"),
    !entries.length && html("p", {}, "Nothing to list."),
  ];
  fill(
    list,
    items.filter(Boolean).map((item) => html("li", {}, item)),
  );
  if (hadFocus) list.querySelector("[aria-current=true]")?.focus({ preventScroll: true });
}

function revealSelected() {
  const list = byId("list");
  const selected = list.querySelector("[aria-current=true]")?.getBoundingClientRect();
  if (!selected) return;
  const frame = list.getBoundingClientRect();
  list.scrollTop += Math.min(selected.top - frame.top, 0) + Math.max(selected.bottom - frame.bottom, 0);
}

function drawCount(entries) {
  const isOfFindings = TABS[state.list].entryOf === findingEntry;
  const all = isOfFindings && !state.show ? filtered({ show: "all" })[state.list] : [];
  const setAside = ["dismissed", "muted"].map((show) => {
    const count = all.filter((finding) => reviewOf(finding).verdict === show).length;
    return count > 0 && [" · ", html("a", { href: linkTo({ show, finding: "" }) }, `${numberWords(count)} ${show}`)];
  });
  fill(byId("count"), counted(entries.length, TABS[state.list].noun), setAside);
  byId("save-geojson").hidden = !contents.geographic || state.list === "movers";
}

export function drawSidebar(lists) {
  drawTabs(lists);
  drawFilters();
  drawList(lists[state.list]);
  drawCount(lists[state.list]);
  revealSelected();
}
