// Positions -> the map's plane -> pixels. The plane is Web Mercator with the world one unit wide, or plain metres.
import { contents, runningSums } from "./data.js";

const EARTH_RADIUS_M = 6_371_000;
const RADIANS = Math.PI / 180;
const MERCATOR_LIMIT_DEGREES = 85;
const TOOLS_PIXELS = 24; // the buttons cover the top of the map

function projected([x, y]) {
  if (!contents.geographic) return [x, -y];
  const lat = Math.max(-MERCATOR_LIMIT_DEGREES, Math.min(y, MERCATOR_LIMIT_DEGREES));
  return [x / 360, -Math.asinh(Math.tan(lat * RADIANS)) / (2 * Math.PI)];
}

/** Of a lone position, which is put on the same side of longitude 180 as the rest of the data. */
export function toPlane([x, y]) {
  return projected([contents.geographic ? x - 360 * Math.round((x - contents.middle_lon) / 360) : x, y]);
}

export function fromPlane([x, y]) {
  return contents.geographic ? [x * 360, Math.atan(Math.sinh(-y * 2 * Math.PI)) / RADIANS] : [x, -y];
}

/** A stored line, as points on the plane. */
export function planeLine(steps, unit = contents.unit) {
  const sums = runningSums(steps, 2);
  return Array.from({ length: sums.length / 2 }, (_, i) => projected([sums[2 * i] * unit, sums[2 * i + 1] * unit]));
}

/** How many metres one unit of the plane is, at this point of it. */
export function metresPerUnit(point) {
  return contents.geographic ? 2 * Math.PI * EARTH_RADIUS_M * Math.cos(fromPlane(point)[1] * RADIANS) : 1;
}

/** In a straight line between two positions. */
export function distanceM([x1, y1], [x2, y2]) {
  if (!contents.geographic) return Math.hypot(x2 - x1, y2 - y1);
  const across = Math.sin(((x2 - x1) * RADIANS) / 2) * Math.sqrt(Math.cos(y1 * RADIANS) * Math.cos(y2 * RADIANS));
  return 2 * EARTH_RADIUS_M * Math.hypot(across, Math.sin(((y2 - y1) * RADIANS) / 2));
}

export function boundsOf(points) {
  const bounds = { left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };
  for (const [x, y] of points) {
    bounds.left = Math.min(bounds.left, x);
    bounds.right = Math.max(bounds.right, x);
    bounds.top = Math.min(bounds.top, y);
    bounds.bottom = Math.max(bounds.bottom, y);
  }
  return bounds;
}

/** The part of the plane that is on screen. `scale` is in pixels to a unit. */
export class View {
  centre = [0, 0];
  scale = 1;
  width = 0;
  height = 0;

  toPixel([x, y]) {
    return [(x - this.centre[0]) * this.scale + this.width / 2, (y - this.centre[1]) * this.scale + this.height / 2];
  }

  fromPixel([x, y]) {
    return [(x - this.width / 2) / this.scale + this.centre[0], (y - this.height / 2) / this.scale + this.centre[1]];
  }

  get bounds() {
    return boundsOf([this.fromPixel([0, 0]), this.fromPixel([this.width, this.height])]);
  }

  /** Zooms by `factor`, and brings what was at the pixel `from` to the pixel `to`. */
  move(from, to, factor) {
    const held = this.fromPixel(from);
    const [widest, closest] = contents.geographic ? [300, 2 ** 28] : [1e-6, 1000];
    this.scale = Math.max(widest, Math.min(this.scale * factor, closest));
    const landed = this.fromPixel(to);
    this.centre = this.centre.map((value, axis) => value + held[axis] - landed[axis]);
  }

  /** Shows these points with a margin, and at least `leastM` metres. */
  frame(points, leastM) {
    const { left, top, right, bottom } = boundsOf(points);
    this.centre = [(left + right) / 2, (top + bottom) / 2];
    const least = leastM / metresPerUnit(this.centre);
    this.scale =
      0.78 * Math.min(this.width / Math.max(right - left, least), this.height / Math.max(bottom - top, least));
    this.centre[1] -= TOOLS_PIXELS / 2 / this.scale;
  }
}
