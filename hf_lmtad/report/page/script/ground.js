// What lies under every map: land or streets, and normal traffic. There is much of it, so it goes on a canvas.
import { contents } from "./data.js";
import { byId } from "./dom.js";
import { boundsOf, planeLine } from "./projection.js";

const TILE_PIXELS = 256;
const CLOSEST_TILE_ZOOM = 18;
const canvas = byId("ground");
const pen = canvas.getContext("2d");
const tiles = new Map();

function shapes(lines, unit) {
  return (lines ?? []).map((steps) => planeLine(steps, unit)).map((points) => ({ points, bounds: boundsOf(points) }));
}

const [landShapes, lakeShapes, borderShapes] = ["land", "lakes", "borders"].map((layer) =>
  shapes(contents.coast?.[layer], contents.coast?.unit),
);
const trafficShapes = shapes(contents.traffic, contents.unit);
const everyonesPlaces = planeLine(contents.places);

/** Points that show where the normal data lies. */
export const normalPoints = [...trafficShapes.flatMap((shape) => shape.points), ...everyonesPlaces];

/** A canvas cannot read the style sheet's variables itself. */
function themeColour(name) {
  canvas.style.color = `var(--${name})`;
  return getComputedStyle(canvas).color;
}

/** Adds the shapes in view to the path, and calls `afterEach`. The world repeats east and west. */
function trace(view, all, afterEach = () => {}) {
  const seen = view.bounds;
  for (const shift of contents.geographic ? [-1, 0, 1] : [0]) {
    for (const { points, bounds } of all) {
      if (bounds.right + shift < seen.left || bounds.left + shift > seen.right) continue;
      if (bounds.bottom < seen.top || bounds.top > seen.bottom) continue;
      pen.moveTo(...view.toPixel([points[0][0] + shift, points[0][1]]));
      for (const [x, y] of points) pen.lineTo(...view.toPixel([x + shift, y]));
      afterEach();
    }
  }
}

function paintCoast(view) {
  pen.strokeStyle = themeColour("shore");
  for (const [all, colour] of [
    [landShapes, "land"],
    [lakeShapes, "water"],
  ]) {
    pen.fillStyle = themeColour(colour);
    pen.beginPath();
    trace(view, all);
    // The outline goes under the fill, which hides it where two pieces of land meet, as at longitude 180.
    pen.lineWidth = 2;
    pen.stroke();
    pen.fill("evenodd");
  }
  pen.strokeStyle = themeColour("quiet");
  pen.lineWidth = 0.7;
  pen.beginPath();
  trace(view, borderShapes);
  pen.stroke();
}

function tileAt(zoom, column, row, onLoad) {
  const wrapped = ((column % 2 ** zoom) + 2 ** zoom) % 2 ** zoom;
  const url = `${contents.tile_host}/ArcGIS/rest/services/World_Street_Map/MapServer/tile/${zoom}/${row}/${wrapped}`;
  if (!tiles.has(url)) tiles.set(url, Object.assign(new Image(), { onload: onLoad, src: url }));
  return tiles.get(url);
}

function paintStreets(view, onLoad) {
  const zoom = Math.max(0, Math.min(Math.round(Math.log2(view.scale / TILE_PIXELS)), CLOSEST_TILE_ZOOM));
  const [count, seen] = [2 ** zoom, view.bounds];
  const tileOf = (planeValue) => Math.floor((planeValue + 0.5) * count);
  pen.globalAlpha = 0.6;
  for (let row = Math.max(tileOf(seen.top), 0); row <= Math.min(tileOf(seen.bottom), count - 1); row++) {
    for (let column = tileOf(seen.left); column <= tileOf(seen.right); column++) {
      const tile = tileAt(zoom, column, row, onLoad);
      const [x, y] = view.toPixel([column / count - 0.5, row / count - 0.5]);
      if (tile.naturalWidth) pen.drawImage(tile, x, y, view.scale / count, view.scale / count);
    }
  }
}

function paintTraffic(view, strength) {
  pen.strokeStyle = pen.fillStyle = themeColour("traffic");
  // The fewer the lines, the darker each, so that busy ways stand out in data of any size.
  pen.globalAlpha = strength * Math.max(0.06, Math.min(2.2 / Math.sqrt(trafficShapes.length), 0.35));
  pen.lineWidth = 1;
  pen.beginPath();
  trace(view, trafficShapes, () => {
    pen.stroke();
    pen.beginPath();
  });
  for (const [x, y] of everyonesPlaces.map((point) => view.toPixel(point))) pen.fillRect(x - 1.5, y - 1.5, 3, 3);
}

/** Streets are asked for only if there is an `onStreetsLoad` to call. */
export function paintGround(view, trafficStrength, onStreetsLoad) {
  canvas.width = view.width * devicePixelRatio;
  canvas.height = view.height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.fillStyle = themeColour(contents.coast ? "water" : "land");
  pen.fillRect(0, 0, view.width, view.height);
  paintCoast(view);
  if (onStreetsLoad) paintStreets(view, onStreetsLoad);
  paintTraffic(view, trafficStrength);
}
