// Lists the findings and draws the selected one's figures, which arrive ready made.
// Users' text reaches the page through textContent alone.
"use strict";

const byId = (id) => document.getElementById(id);
const lists = JSON.parse(byId("lists").textContent);
const parts = JSON.parse(byId("parts").textContent);
const body = document.querySelector("#findings tbody");
const tabs = document.querySelectorAll("nav button");
let rows = [];

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function draw(figures) {
  const holders = document.querySelectorAll(".figure");
  // All panels take their places first, since a plot measures its holder.
  for (const holder of holders) {
    Plotly.purge(holder);
    holder.parentElement.hidden = !figures[holder.id];
  }
  for (const holder of holders) {
    const figure = figures[holder.id];
    if (!figure) continue;
    // Copied, because plotly writes the user's zooming into the layout.
    const layout = structuredClone(parts[figure.layout]);
    if (layout.height) holder.style.height = `${layout.height}px`;
    const isMap = holder.id === "map";
    const zooming = layout.map ? ["zoomInMap", "zoomOutMap", "resetViewMap"] : ["zoomIn2d", "zoomOut2d", "resetScale2d"];
    Plotly.newPlot(holder, figure.data.map((part) => parts[part]), layout, {
      responsive: true,
      scrollZoom: isMap,
      displaylogo: false,
      displayModeBar: isMap ? "hover" : false,
      modeBarButtons: [zooming],
    });
  }
}

function select(row) {
  for (const other of rows) other.setAttribute("aria-selected", other === row);
  const finding = row.finding;
  for (const field of ["name", "about", "facts"]) byId(field).textContent = finding[field];
  byId("reason").textContent = finding.reason || "Not flagged; listed for its rank.";
  draw(finding.figures);
}

function rowOf(finding) {
  const heading = element("div", element("b", finding.name), element("small", finding.about));
  const cells = [[finding.rank], [heading, element("p", finding.reason || "Not flagged")], [finding.score]];
  const row = element("tr", ...cells.map((children) => element("td", ...children)));
  row.classList.toggle("flagged", finding.flagged);
  return Object.assign(row, { finding, tabIndex: 0, onclick: () => select(row) });
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const kind = byId("kind").value;
  for (const row of rows) {
    const { name, about, reason, kinds } = row.finding;
    const text = [name, about, reason, ...kinds].join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word)) || (kind !== "" && !kinds.includes(kind));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  byId("count").textContent = shown < rows.length ? `${shown} of ${rows.length} listed match` : `${shown} listed`;
}

function show(list) {
  for (const tab of tabs) tab.setAttribute("aria-pressed", tab.dataset.list === list);
  rows = lists[list].map(rowOf);
  body.replaceChildren(...rows);
  const kinds = lists[list].flatMap((finding) => finding.kinds);
  const option = (kind) => new Option(`${kind} (${kinds.filter((other) => other === kind).length})`, kind);
  byId("kind").replaceChildren(new Option("All reasons", ""), ...[...new Set(kinds)].sort().map(option));
  byId("kind").hidden = !kinds.length;
  filter();
  if (rows.length) select(rows.find((row) => !row.hidden) ?? rows[0]);
}

body.onkeydown = (event) => {
  const shown = rows.filter((row) => !row.hidden);
  const row = shown[shown.indexOf(event.target) + { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key]];
  if (!row) return;
  event.preventDefault();
  row.focus();
  select(row);
};
for (const tab of tabs) tab.onclick = () => show(tab.dataset.list);
byId("search").oninput = byId("kind").onchange = filter;
show("trajectories");
