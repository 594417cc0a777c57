// A trip's speed and other series, a mover's scores over time, and when findings happened.
import { chart, shade, timeStep } from "./axes.js";
import { clockTime, contents, findingsByMover, hueOfKind, hueStyle, runningSums, tally } from "./data.js";
import { dotsOf, html, legendKey, panel, pathOf, svg } from "./dom.js";
import { TRAJECTORY_NOUN } from "./entries.js";
import { pointOut } from "./map.js";
import { circleMark } from "./marks.js";
import { planeLine } from "./projection.js";
import { findingLink, linkTo, state } from "./state.js";
import {
  capitalised,
  clockWords,
  counted,
  DAY,
  joined,
  MINUTE,
  numberWords,
  pageZone,
  spaced,
  startWords,
  zoneWords,
} from "./words.js";

const MOST_BARS = 45;

/** A wild fix elsewhere in the trip must not flatten the odd stretch, so it may run off the top. */
function seriesRange(series, [first, last]) {
  const sorted = series.values.filter(Number.isFinite).toSorted((a, b) => a - b);
  const inStretch = series.values.slice(first + series.of_moves, last + 1);
  const wanted = [
    sorted[0],
    sorted[Math.floor(sorted.length * 0.95)],
    ...inStretch,
    ...(series.low ?? []),
    ...(series.high ?? []),
  ];
  const [low, high] = [Math.min, Math.max].map((extreme) => extreme(...wanted.filter(Number.isFinite)));
  const margin = (high - low) * 0.08;
  return [series.of_moves || !series.low ? 0 : low - margin, high + margin];
}

/** The pixels of the points from `first` to `last`. A move's value is level from the point before. */
function seriesPixels(values, along, isOfMoves, x, y, [first, last] = [0, along.length - 1]) {
  return values.flatMap((value, i) => {
    if (i < first + isOfMoves || i > last) return [];
    const pixel = (at) => [x(along[at]), value === null ? null : y(value)];
    return isOfMoves ? [pixel(i - 1), pixel(i)] : [pixel(i)];
  });
}

/** One closed outline for each run of places where the usual range is known. */
function rangeOutline(lows, highs) {
  const runs = [[]];
  for (const [i, low] of lows.entries()) {
    if (low[1] === null) runs.push([]);
    else runs.at(-1).push(i);
  }
  return runs.map((run) => pathOf([...run.map((i) => lows[i]), ...run.toReversed().map((i) => highs[i])])).join("");
}

function readoutWords(series, trip, along, i) {
  const amount = (value) => Number.isFinite(value) && `${numberWords(value)} ${series.unit}`;
  const usual = amount(series.middle?.[i]);
  return joined(
    trip.timed ? clockWords(along[i]) : `fix ${along[i]}`,
    amount(series.values[i]),
    usual && `usually ${usual}`,
  );
}

export function seriesPanel(finding, trip, series) {
  const [along, track] = [runningSums(trip.along), planeLine(trip.line)];
  const hasUsual = series.middle?.some(Number.isFinite);
  const readout = html("small", { class: "readout" });
  let pixelsAcross = [];
  const axes = { xRange: [along[0], along.at(-1)], yRange: seriesRange(series, trip.odd), isTime: trip.timed };
  const holder = chart(axes, (x, y) => {
    pixelsAcross = along.map(x);
    const pixels = (values, part) => seriesPixels(values, along, series.of_moves, x, y, part);
    return [
      shade(x, y, along[trip.odd[0]], along[trip.odd[1]]),
      hasUsual && svg("path", { class: "range", d: rangeOutline(pixels(series.low), pixels(series.high)) }),
      hasUsual && svg("path", { class: "middle", d: pathOf(pixels(series.middle)) }),
      svg("path", { class: "track", d: pathOf(pixels(series.values)) }),
      svg("path", { class: "odd", d: pathOf(pixels(series.values, trip.odd)) }),
    ];
  });
  holder.dataset.series = series.name;
  holder.append(readout);
  holder.addEventListener("pointermove", (event) => {
    const at = event.clientX - holder.getBoundingClientRect().left;
    const next = pixelsAcross.findIndex((pixel, i) => pixel >= at && i >= series.of_moves);
    const i = next < 0 ? along.length - 1 : next;
    readout.textContent = readoutWords(series, trip, along, i);
    pointOut(track[i]);
  });
  holder.addEventListener("pointerleave", () => {
    readout.textContent = "";
    pointOut(null);
  });
  const keys = hasUsual && [legendKey("ink", "this trip"), legendKey("usual", "others there: median, and 8 in 10")];
  const alongWords = trip.timed && finding.start_time ? `by time, ${zoneWords(finding.start_time)}` : "by fix";
  return panel(
    capitalised(spaced(series.name)),
    joined(series.unit, alongWords),
    holder,
    keys && html("div", { class: "keys" }, keys),
  );
}

/** A dot for each of a mover's trajectories, and a link for each of its findings. */
export function historyPanel(mover, selected) {
  if (!mover || mover.times.length < 2) return null;
  const times = runningSums(mover.times).map((time) => time * mover.unit_s * 1000);
  const scores = mover.tenths.map((tenths) => tenths / 10);
  const own = (findingsByMover.get(mover.id) ?? []).filter((finding) => finding.start_time);
  const ends = own.flatMap((finding) => [finding.start, finding.end]);

  const yRange = [Math.min(...scores, 0), Math.max(...scores, mover.threshold ?? 0) * 1.05];
  const holder = chart({ xRange: [Math.min(times[0], ...ends), Math.max(times.at(-1), ...ends)], yRange }, (x, y) => [
    own.filter((finding) => finding.kind === "episode").map((episode) => shade(x, y, episode.start, episode.end)),
    mover.threshold !== null &&
      svg("path", { class: "limit", d: `M${x(-Infinity)},${y(mover.threshold)}H${x(Infinity)}` }),
    svg("path", { class: "others", d: dotsOf(times.map((time, i) => [x(time), y(scores[i])])) }),
    own.toReversed().map((finding) => {
      const pixel = [x(finding.start), y(finding.trajectoryScore)];
      // A finding may come hours into its trip. A line ties it to the trip's own dot, or they would look like two trips.
      const tripStart = times.findLast((time) => time <= finding.start) ?? finding.start;
      const isTied = contents.is_route && Math.abs(scores[times.indexOf(tripStart)] - finding.trajectoryScore) < 0.06;
      const title = `${spaced(finding.kind)}, ${startWords(finding)}`;
      return [
        isTied && svg("path", { class: "tie", d: pathOf([[x(tripStart), pixel[1]], pixel]) }),
        finding === selected && circleMark(pixel, 9, { class: "halo" }),
        svg(
          "a",
          { href: findingLink(finding), tabindex: -1 },
          circleMark(pixel, 4.5, { class: "dot", style: hueStyle(hueOfKind(finding.kind)) }, title),
        ),
      ];
    }),
  ]);
  holder.id = "history";
  const hint = joined(`each whole ${TRAJECTORY_NOUN}'s score`, mover.threshold !== null && "dashes: threshold");
  return panel("Over time", hint, holder);
}

/** Bars by kind. A bar narrows the list to its time. */
export function whenPanel(shown) {
  const timed = shown.filter((finding) => finding.start_time);
  if (!timed.length) return null;
  const starts = [
    ...timed.map((finding) => finding.start),
    ...(state.from || state.to ? [] : contents.period.map(clockTime)),
  ];
  const [first, last] = [Math.min(...starts), Math.max(...starts)];
  const step = Math.max(timeStep(last - first, MOST_BARS), contents.is_route ? MINUTE : DAY);
  const bars = Map.groupBy(timed, (finding) => Math.floor(finding.start / step) * step);
  const highest = Math.max(...bars.values().map((inside) => inside.length));
  const xRange = [Math.floor(first / step) * step, (Math.floor(last / step) + 1) * step];
  const minuteText = (time) => new Date(time).toISOString().slice(0, 16);
  const holder = chart({ xRange, yRange: [0, highest], isCount: true }, (x, y) =>
    [...bars].map(([start, inside]) => {
      let below = 0;
      const blocks = tally(inside.map((finding) => finding.kind)).map(([kind, count]) => {
        below += count;
        const box = {
          x: x(start),
          y: y(below),
          width: Math.max(x(start + step) - x(start) - 1, 1),
          height: y(0) - y(count),
        };
        return svg("rect", { class: "block", style: hueStyle(hueOfKind(kind)), ...box });
      });
      const href = linkTo({ from: minuteText(start), to: minuteText(start + step - MINUTE) });
      return svg("a", { href, tabindex: -1 }, svg("title", {}, counted(inside.length, "finding")), blocks);
    }),
  );
  holder.id = "when";
  return panel("When", joined("findings by their start", pageZone), holder);
}
