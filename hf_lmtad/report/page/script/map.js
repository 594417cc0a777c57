// The map: its view, its tools and its scale bar. A scene says what is drawn on it.
import { contents } from "./data.js";
import { byId, fill } from "./dom.js";
import { watchGestures } from "./gestures.js";
import { paintGround } from "./ground.js";
import { areaBox, areaText } from "./marks.js";
import { metresPerUnit, View } from "./projection.js";
import { linkTo } from "./state.js";
import { numberWords } from "./words.js";

const LONGEST_SCALE_PIXELS = 130;
const NAUTICAL_MILE_M = 1852;
const mapElement = byId("map");
const mapView = new View();
let scene = null;
let isZoomedToStretch = false;
let showsStreets = contents.streets && contents.geographic;
let isPaintDue = false;

function drawScale() {
  const pixelM = metresPerUnit(mapView.centre) / mapView.scale;
  const longestM = LONGEST_SCALE_PIXELS * pixelM;
  const [unitM, unit] = ["ship", "aircraft"].includes(contents.mover)
    ? [NAUTICAL_MILE_M, "NM"]
    : longestM < 1000
      ? [1, "m"]
      : [1000, "km"];
  const power = 10 ** Math.floor(Math.log10(longestM / unitM));
  const length = power * [5, 2, 1].find((digit) => digit * power * unitM <= longestM * 1.001);
  byId("scale").style.width = `${(length * unitM) / pixelM}px`;
  byId("scale").textContent = `${numberWords(length)} ${unit}`;
}

function paintMap() {
  isPaintDue = false;
  if (!scene) return;
  paintGround(mapView, scene.hasTracks ? 0.4 : 1, showsStreets && paintSoon);
  fill(byId("overlay"), scene.marks(mapView));
  drawScale();
}

function paintSoon() {
  if (!isPaintDue) requestAnimationFrame(paintMap);
  isPaintDue = true;
}

function frameScene() {
  byId("zoom-stretch").textContent = isZoomedToStretch ? "Whole trip" : "Zoom to stretch";
  [mapView.width, mapView.height] = [mapElement.clientWidth, mapElement.clientHeight];
  mapView.frame(isZoomedToStretch ? scene.stretch : scene.frame, scene.leastM / (isZoomedToStretch ? 3 : 1));
}

/**
 * A scene has `marks(view)`, a `legend`, the points to `frame` within at least `leastM` metres, and perhaps those of an
 * odd `stretch`. Traffic is fainter if it `hasTracks`.
 * The reader's own zoom stays while the `subject` does. Without points there is no map.
 */
export function showScene(next) {
  const isNewSubject = next.subject !== scene?.subject;
  scene = next.frame.length ? next : null;
  byId("map-panel").hidden = !scene;
  if (!scene) return;
  byId("zoom-stretch").hidden = !scene.stretch;
  fill(byId("legend"), scene.legend);
  if (isNewSubject) {
    isZoomedToStretch = false;
    frameScene();
  }
  paintMap();
}

/** Rings a point of the plane, or with none, stops doing so. */
export function pointOut(point) {
  byId("cursor").hidden = !point;
  if (!point) return;
  const [x, y] = mapView.toPixel(point);
  Object.assign(byId("cursor").style, { left: `${x}px`, top: `${y}px` });
}

function setDrawing(isDrawing) {
  byId("draw-area").ariaPressed = mapElement.classList.toggle("is-drawing", isDrawing);
}

function followGesture(from, to, factor, start) {
  if (start && mapElement.classList.contains("is-drawing")) {
    fill(byId("overlay"), scene.marks(mapView), areaBox([start, to]));
  } else {
    mapView.move(from, to, factor);
    paintSoon();
  }
}

function labelStreets() {
  const host = new URL(contents.tile_host).host;
  byId("streets").hidden = !contents.geographic;
  byId("streets").textContent = showsStreets
    ? "Hide streets (© Esri and its suppliers)"
    : `Load streets: Esri (${host}) will learn this area`;
}

export function setUpMap(go) {
  watchGestures(byId("overlay"), followGesture, (start, end) => {
    if (!mapElement.classList.contains("is-drawing")) return;
    setDrawing(false);
    go(linkTo({ area: areaText([mapView.fromPixel(start), mapView.fromPixel(end)]), finding: "" }));
  });
  const zoomBy = (factor) => {
    const middle = mapView.toPixel(mapView.centre);
    followGesture(middle, middle, factor, null);
  };
  byId("zoom-in").addEventListener("click", () => zoomBy(2));
  byId("zoom-out").addEventListener("click", () => zoomBy(0.5));
  byId("draw-area").addEventListener("click", () => setDrawing());
  byId("zoom-stretch").addEventListener("click", () => {
    isZoomedToStretch = !isZoomedToStretch;
    frameScene();
    paintMap();
  });
  byId("streets").addEventListener("click", () => {
    showsStreets = !showsStreets;
    labelStreets();
    paintMap();
  });
  labelStreets();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paintMap);
  new ResizeObserver(() => {
    if (!scene || (mapView.width === mapElement.clientWidth && mapView.height === mapElement.clientHeight)) return;
    frameScene();
    paintMap();
  }).observe(mapElement);
}
