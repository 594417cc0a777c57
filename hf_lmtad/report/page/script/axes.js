// The frame that all charts share: it fits its place on the page, and has scales and ticks.
import { fill, html, svg } from "./dom.js";
import { clockWords, DAY, dayWords, HOUR, MINUTE, monthWords, numberWords } from "./words.js";

const CHART_MARGIN = { left: 44, right: 8, top: 14, bottom: 20 };
const TICK_PIXELS = 75;
const TICK_CHAR_PIXELS = 6.5;
const MONTH = 30.4 * DAY;
const TIME_STEPS = [
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 3, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 7, 14, 28, 61, 91, 182, 364, 1820].map((days) => days * DAY),
];

/** The shortest round length of time of which `count` cover `length`. */
export function timeStep(length, count) {
  return TIME_STEPS.find((step) => step * count >= length) ?? length / count;
}

function numberStep(length, count) {
  const power = 10 ** Math.floor(Math.log10(length / count));
  return power * [1, 2, 5, 10].find((digit) => digit * power * count >= length * 0.999);
}

export function multiples(step, [low, high]) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function timeTicks(range, count) {
  const step = timeStep(range[1] - range[0], count);
  if (step < 28 * DAY)
    return multiples(step, range).map((time) => [time, time % DAY ? clockWords(time) : dayWords(time)]);
  const months = range.map((time) => new Date(time).getUTCFullYear() * 12 + new Date(time).getUTCMonth());
  const firsts = multiples(Math.round(step / MONTH), [months[0] + 1, months[1]]).map((month) =>
    Date.UTC(month / 12, month % 12),
  );
  return firsts.map((time) => [time, monthWords(time)]);
}

function numberTicks(range, count, leastStep) {
  const step = Math.max(numberStep(range[1] - range[0], count), leastStep);
  return multiples(step, range).map((value) => [value, numberWords(value + 0)]);
}

function linear([low, high], from, to) {
  return (value) => from + Math.max(0, Math.min((value - low) / (high - low), 1)) * (to - from);
}

function widened([low, high]) {
  return high > low ? [low, high] : [low, low + 1];
}

/** An element that calls `draw(width)` for its SVG content whenever its width changes. */
export function drawing(draw, attributes = {}) {
  const picture = svg("svg", { role: "img" });
  const holder = html("div", { class: "chart", ...attributes }, picture);
  const observer = new ResizeObserver(() => {
    if (holder.isConnected) fill(picture, draw(holder.clientWidth, holder.clientHeight));
    else observer.disconnect();
  });
  observer.observe(holder);
  return holder;
}

/** `draw(x, y)` gets the two scales, which keep values within the chart, and gives the marks. */
export function chart({ xRange, yRange, isTime = true, isCount = false }, draw) {
  const [across, up] = [widened(xRange), widened(yRange)];
  return drawing((width, height) => {
    const x = linear(across, CHART_MARGIN.left, width - CHART_MARGIN.right);
    const y = linear(up, height - CHART_MARGIN.bottom, CHART_MARGIN.top);
    const count = Math.max(width / TICK_PIXELS, 2);
    const xTicks = isTime ? timeTicks(across, count) : numberTicks(across, count, 1);
    return [
      numberTicks(up, 4, isCount ? 1 : 0).map(([value, text]) => [
        svg("path", { class: "rule", d: `M${x(across[0])},${y(value)}H${x(across[1])}` }),
        svg("text", { class: "y-tick", x: CHART_MARGIN.left - 5, y: y(value) + 4, "text-anchor": "end" }, text),
      ]),
      xTicks
        .filter(([value, text]) => x(value) + (text.length * TICK_CHAR_PIXELS) / 2 <= width)
        .map(([value, text]) => svg("text", { x: x(value), y: height - 4, "text-anchor": "middle" }, text)),
      draw(x, y),
    ];
  });
}

/** Shades a stretch of the x axis, widely enough to see. */
export function shade(x, y, from, to) {
  const width = Math.max(x(to) - x(from), 4);
  const box = { x: (x(from) + x(to) - width) / 2, y: y(Infinity), width, height: y(-Infinity) - y(Infinity) };
  return svg("rect", { class: "shade", ...box });
}
