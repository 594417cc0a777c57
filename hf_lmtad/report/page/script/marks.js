// Things to draw on the map, as SVG. Positions are pixels, unless a view is given to find them with.
import { hueOfKind, hueStyle, positionOf, tally } from "./data.js";
import { pathOf, svg } from "./dom.js";
import { pixelsApart } from "./gestures.js";
import { boundsOf, fromPlane, toPlane } from "./projection.js";
import { findingLink, linkTo } from "./state.js";
import { counted, spaced, whoWords } from "./words.js";

const CLUSTER_PIXELS = 20;
const ARROW_GAP_PIXELS = 70;
const LABEL_CHARS = 36;
const CHAR_PIXELS = 7.5;
const LOUD_CHAR_PIXELS = 8.5;
const LABEL_PIXELS = 15;

export function lineMark(view, points, attributes) {
  return svg("path", { d: pathOf(points.map((point) => view.toPixel(point))), ...attributes });
}

export function circleMark([cx, cy], r, attributes, title) {
  return svg("circle", { cx, cy, r, ...attributes }, title && svg("title", {}, title));
}

/** Arrowheads along a line, which say which way it went. */
export function headingMarks(pixels) {
  const arrows = [];
  let last = pixels[0];
  for (const [i, to] of pixels.entries()) {
    const from = pixels[i - 1] ?? to;
    const middle = [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2];
    if (pixelsApart(middle, last) < ARROW_GAP_PIXELS || pixelsApart(from, to) < 2) continue;
    const degrees = (Math.atan2(to[1] - from[1], to[0] - from[0]) * 180) / Math.PI;
    arrows.push(
      svg("path", {
        class: "heading",
        d: "M7,0L-5,6L-2,0L-5,-6Z",
        transform: `translate(${middle}) rotate(${degrees})`,
      }),
    );
    last = middle;
  }
  return arrows;
}

export function areaBox(corners) {
  const { left, top, right, bottom } = boundsOf(corners);
  return svg("rect", { class: "area", x: left, y: top, width: right - left, height: bottom - top });
}

/** The area around these points of the plane, as the URL holds it. */
export function areaText(points) {
  const { left, top, right, bottom } = boundsOf(points.map(fromPlane));
  const outward = 1e-5;
  return [left - outward, top - outward, right + outward, bottom + outward].map((side) => side.toFixed(5)).join(",");
}

/** Each label is {pixel, text, gap, isLoud}. It goes on the first free side of its pixel, or is left out. */
export function labelMarks(view, labels) {
  const taken = [];
  return labels.map(({ pixel: [x, y], text, gap = 8, isLoud = false }) => {
    const short = text.length > LABEL_CHARS ? `${text.slice(0, LABEL_CHARS - 1)}…` : text;
    const width = short.length * (isLoud ? LOUD_CHAR_PIXELS : CHAR_PIXELS);
    const sides = [
      [x + gap, y, "start"],
      [x - gap - width, y, "end"],
      [x - width / 2, y - gap - 8, "middle"],
      [x - width / 2, y + gap + 8, "middle"],
    ];
    const isFree = ([left, middle]) =>
      left >= 0 &&
      left + width <= view.width &&
      taken.every(
        (box) => Math.abs(box.middle - middle) >= LABEL_PIXELS || box.left > left + width || box.right < left,
      );
    const [left, middle, anchor] = sides.find(isFree) ?? [];
    if (!anchor) return null;
    taken.push({ left, right: left + width, middle });
    const place = {
      x: left + { start: 0, middle: width / 2, end: width }[anchor],
      y: middle + 4,
      "text-anchor": anchor,
    };
    return svg("text", { class: isLoud ? "label loud" : "label", ...place }, short);
  });
}

/** Findings that would cover each other share a marker, where the strongest lies. */
function clusters(view, shown) {
  const found = [];
  for (const finding of shown.filter(positionOf)) {
    const point = toPlane(positionOf(finding));
    const pixel = view.toPixel(point);
    if (pixel[0] < 0 || pixel[1] < 0 || pixel[0] > view.width || pixel[1] > view.height) continue;
    let cluster = found.find((other) => pixelsApart(other.pixel, pixel) < CLUSTER_PIXELS);
    if (!cluster) {
      cluster = { finding, pixel, points: [], kinds: [] };
      found.push(cluster);
    }
    cluster.points.push(point);
    cluster.kinds.push(finding.kind);
  }
  return found;
}

/** A marker opens its finding. One with a count narrows the list to its area. */
export function findingMarks(view, shown) {
  return clusters(view, shown)
    .reverse()
    .map(({ finding, pixel, points, kinds }) => {
      const [[commonest]] = tally(kinds);
      const isOne = points.length === 1;
      const title = isOne ? `${whoWords(finding)}: ${spaced(finding.kind)}` : counted(points.length, "finding");
      const radius = isOne ? 6.5 : 7 + 1.7 * String(points.length).length;
      return svg(
        "a",
        { class: "marker", href: isOne ? findingLink(finding) : linkTo({ area: areaText(points) }), tabindex: -1 },
        circleMark(pixel, radius, { class: "dot", style: hueStyle(hueOfKind(commonest)) }, title),
        !isOne && svg("text", { class: "tally", x: pixel[0], y: pixel[1] + 3.5 }, String(points.length)),
      );
    });
}
