// Makes elements. Users' text reaches the page only as text nodes and attribute values, never as markup.

export function byId(id) {
  return document.getElementById(id);
}

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name.slice(2), value);
    else if (value !== undefined) made.setAttribute(name, value);
  }
  return fill(made, children);
}

/** Replaces the children. Lists are flattened, and what is empty is left out. */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return parent;
}

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function panel(heading, hint, ...children) {
  return html("section", { class: "panel" }, html("h3", {}, heading, " ", html("small", {}, hint)), children);
}

/** An entry of a legend. `colour` names a variable of the style sheet. */
export function legendKey(colour, text) {
  return html("small", { class: "key", style: `--hue: var(--${colour})` }, text);
}

/** An SVG path through these [x, y] pixels. A point without a y breaks the line. */
export function pathOf(pixels) {
  const known = (i) => Number.isFinite(pixels[i]?.[1]);
  return pixels
    .map(([x, y], i) => (known(i) ? `${known(i - 1) ? "L" : "M"}${x.toFixed(1)},${y.toFixed(1)}` : ""))
    .join("");
}

/** An SVG path that shows a dot at each pixel. */
export function dotsOf(pixels) {
  return pixels.map((pixel) => `${pathOf([pixel])}h0`).join("");
}
