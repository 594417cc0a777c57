// Draws the page from the URL, and wires up the keys and buttons.
import { findingById, findings } from "./data.js";
import { byId, fill } from "./dom.js";
import { saveListAsCsv, saveListAsGeojson, saveVerdicts } from "./downloads.js";
import { findingView, toggleVerdict } from "./finding.js";
import { pointOut, setUpMap, showScene } from "./map.js";
import { overview } from "./overview.js";
import { drawSidebar, setUpFilters } from "./sidebar.js";
import { filtered, findingLink, findingsIn, linkTo, readUrl, state } from "./state.js";
import { loadVerdicts, reviewOf } from "./verdicts.js";
import { numberWords } from "./words.js";

let drawnHash = null;

function drawPage() {
  const subjectOf = () => [state.finding, state.mover, state.event].join();
  const [subjectBefore, focusedId] = [subjectOf(), document.activeElement.id];
  drawnHash = location.hash;
  readUrl();
  const [lists, selected] = [filtered(), findingById.get(state.finding)];
  const view = selected ? findingView(selected, findingsIn(lists), drawPage) : overview(lists);
  document.body.classList.toggle("is-finding", Boolean(selected));
  document.body.classList.toggle("is-chosen", Boolean(state.mover || state.event));
  for (const part of ["head", "beside", "below"]) fill(byId(part), view[part]);
  drawSidebar(lists);
  pointOut(null);
  showScene(view.scene);
  const judged = findings.filter((finding) => reviewOf(finding).verdict).length;
  byId("progress").textContent = `${numberWords(judged)} of ${numberWords(findings.length)} judged`;
  if (subjectOf() === subjectBefore) byId(focusedId)?.focus({ preventScroll: true });
  else for (const scroller of [document.querySelector("article"), window]) scroller.scrollTo(0, 0);
}

function openLink(link, replace = false) {
  if (replace) history.replaceState(null, "", link);
  else history.pushState(null, "", link);
  drawPage();
}

function stepThroughList(step) {
  const listed = findingsIn(filtered());
  const next = listed[listed.indexOf(findingById.get(state.finding)) + step];
  if (next) openLink(findingLink(next));
}

function judgeSelected(verdict) {
  if (!state.finding) return;
  toggleVerdict(findingById.get(state.finding), verdict);
  drawPage();
}

const KEYS = {
  j: () => stepThroughList(1),
  k: () => stepThroughList(-1),
  ArrowDown: () => stepThroughList(1),
  ArrowUp: () => stepThroughList(-1),
  c: () => judgeSelected("confirmed"),
  d: () => judgeSelected("dismissed"),
  n: () => byId("note")?.focus(),
  Escape: () => state.finding && openLink(linkTo({ finding: "" })),
};

function onKey(event) {
  if (event.target.matches("input, select, textarea")) {
    if (event.key === "Escape") event.target.blur();
  } else if (Object.hasOwn(KEYS, event.key) && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    KEYS[event.key]();
  }
}

/** Following the page's own links here draws at once, where the browser would first let another key or click in. */
function onLinkClick(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  openLink(link.getAttribute("href"));
}

loadVerdicts();
setUpFilters(openLink);
setUpMap(openLink);
drawPage();
addEventListener("keydown", onKey);
addEventListener("click", onLinkClick);
addEventListener("popstate", () => location.hash !== drawnHash && drawPage());
addEventListener("storage", () => {
  loadVerdicts(); // given in another tab
  drawPage();
});
byId("save-verdicts").addEventListener("click", saveVerdicts);
byId("save-csv").addEventListener("click", saveListAsCsv);
byId("save-geojson").addEventListener("click", saveListAsGeojson);
