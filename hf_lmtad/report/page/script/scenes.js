// What the map shows for a list, a trip or a day. map.js says what a scene is.
import { contents, eventById, hueAt, hueOfKind, hueStyle, moverById, positionOf, tally } from "./data.js";
import { dotsOf, html, legendKey, svg } from "./dom.js";
import { eventTitle } from "./entries.js";
import { pixelsApart } from "./gestures.js";
import { normalPoints } from "./ground.js";
import { areaBox, circleMark, findingMarks, headingMarks, labelMarks, lineMark } from "./marks.js";
import { boundsOf, metresPerUnit, planeLine, toPlane } from "./projection.js";
import { areaOf, eventLink, findingsIn, linkTo, state } from "./state.js";
import { clockWords, counted, moverWords, spaced, whoWords } from "./words.js";

// Enough to see a ship's coast or a taxi's streets around it. Plain metres may be those of a room or a pitch.
const LEAST_VIEW_M = !contents.geographic ? 5 : contents.mover === "ship" ? 5000 : 1000;
const BACKGROUND_KEY = legendKey("traffic", contents.is_route ? "normal traffic" : "everyone's places");
const TOP_EVENTS = 3;
const EVENT_REACH = 2; // of its radius: enough to see its movers come and go
const HALO_PIXELS = 15;
const MOST_TRACK_KEYS = 6;

/** Without the few points, such as wild fixes, that would shrink the rest to a dot. */
function withoutStrays(points) {
  const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
  const centre = [0, 1].map((axis) => median(points.map((point) => point[axis])));
  const distances = points.map((point) => pixelsApart(point, centre));
  const usual = distances.toSorted((a, b) => a - b)[Math.floor(distances.length * 0.9)];
  const limit = Math.max(4 * usual, (5 * LEAST_VIEW_M) / metresPerUnit(centre));
  return points.filter((_, i) => distances[i] <= limit);
}

const normalFrame = withoutStrays(normalPoints.filter((_, i) => i % Math.ceil(normalPoints.length / 3000) === 0));

function pointsOf(items) {
  return items.map(positionOf).filter(Boolean).map(toPlane);
}

function eventRadius(event) {
  return event.radius_m / metresPerUnit(toPlane(positionOf(event)));
}

function eventMark(view, event) {
  const radius = Math.max(eventRadius(event) * view.scale, HALO_PIXELS);
  const circle = circleMark(view.toPixel(toPlane(positionOf(event))), radius, { class: "halo" }, event.text);
  return svg("a", { class: "event", href: eventLink(event.event_id), tabindex: -1 }, circle);
}

function listFrame(shown, area, event, trackPoints) {
  if (area) return area;
  if (event) {
    const [[x, y], radius] = [toPlane(positionOf(event)), eventRadius(event)];
    const reach = EVENT_REACH * Math.max(radius, LEAST_VIEW_M / metresPerUnit([x, y]));
    const near = trackPoints.filter((point) => pixelsApart(point, [x, y]) <= reach);
    return [[x - radius, y - radius], [x + radius, y + radius], ...near];
  }
  const points = pointsOf(shown);
  if (trackPoints.length) return [...points, ...withoutStrays(trackPoints)];
  if (!contents.is_route && points.length > 20 && !state.mover) return withoutStrays(points);
  return [...withoutStrays(points), ...normalFrame];
}

/** Those of an event's movers, or else the oddest trips of the chosen mover. */
function listTracks(event) {
  const planeLines = (own) => own.lines.map((line) => planeLine(line));
  if (event) {
    return event.tracks.map((own, i) => ({
      name: moverWords(own.user_id),
      hue: hueAt((i + 4) % 8),
      lines: planeLines(own),
    }));
  }
  const lines = ((state.mover && moverById.get(state.mover)?.oddest) || []).flatMap(planeLines);
  return lines.length ? [{ name: "its oddest trips", hue: "ink", lines }] : [];
}

/** Beside its circle. */
function eventLabel(view, event) {
  const pixel = view.toPixel(toPlane(positionOf(event)));
  return { pixel, text: eventTitle(event), gap: Math.max(eventRadius(event) * view.scale, HALO_PIXELS) + 4 };
}

export function listScene(lists) {
  const event = eventById.get(state.event);
  const shownEvents = event
    ? [event]
    : state.list === "faults"
      ? []
      : lists.events.slice(0, state.list === "events" ? Infinity : TOP_EVENTS);
  const shown = state.list === "events" && !event ? [] : findingsIn(lists);
  const sides = areaOf(state);
  const southWest = sides && toPlane(sides.slice(0, 2));
  const area = sides && [
    southWest,
    [southWest[0] + (sides[2] - sides[0]) / (contents.geographic ? 360 : 1), toPlane(sides.slice(2))[1]],
  ];
  const tracks = listTracks(event);
  const first = shown.find(positionOf);
  return {
    subject: linkTo({}),
    hasTracks: tracks.length > 0,
    leastM: sides ? LEAST_VIEW_M / 10 : LEAST_VIEW_M,
    frame: listFrame(
      [...shown, ...shownEvents],
      area,
      event,
      tracks.flatMap((track) => track.lines.flat()),
    ),
    legend: [
      shownEvents.length > 0 && html("span", { class: "key ring" }, "event"),
      tracks.length <= MOST_TRACK_KEYS
        ? tracks.map((track) => legendKey(track.hue, track.name))
        : legendKey(tracks[0].hue, `${tracks.length} of its movers, in various colours`),
      tally(shown.map((finding) => finding.kind)).map(([kind]) => legendKey(hueOfKind(kind), spaced(kind))),
      BACKGROUND_KEY,
    ],
    marks: (view) => [
      area && areaBox(area.map((corner) => view.toPixel(corner))),
      tracks.map(({ lines, hue }) =>
        lines.map((line) => [
          lineMark(view, line, { class: "track", style: hueStyle(hue) }),
          // Its end, which is all that shows of one that lay still.
          circleMark(view.toPixel(line.at(-1)), 4, { class: "dot", style: hueStyle(hue) }),
        ]),
      ),
      shownEvents.map((one) => eventMark(view, one)),
      findingMarks(view, shown),
      labelMarks(view, [
        ...(first && !state.mover
          ? [{ pixel: view.toPixel(pointsOf([first])[0]), text: whoWords(first), gap: 14 }]
          : []),
        ...shownEvents.slice(0, 1).map((one) => eventLabel(view, one)),
      ]),
    ],
  };
}

/** The ring and the label that say where a finding is. */
function findingSpot(view, finding) {
  if (!positionOf(finding)) return { labels: [] };
  const pixel = view.toPixel(toPlane(positionOf(finding)));
  return {
    halo: circleMark(pixel, HALO_PIXELS, { class: "halo", id: "spot" }),
    labels: [{ pixel, text: spaced(finding.kind), gap: HALO_PIXELS + 5, isLoud: true }],
  };
}

/** For a finding whose track the page does not hold. */
export function spotScene(finding) {
  return {
    subject: finding,
    leastM: LEAST_VIEW_M,
    frame: positionOf(finding) ? [...pointsOf([finding]), ...normalFrame] : [],
    legend: BACKGROUND_KEY,
    marks: (view) => {
      const { halo, labels } = findingSpot(view, finding);
      return [halo, labelMarks(view, labels)];
    },
  };
}

export function tripScene(finding, trip) {
  const track = planeLine(trip.line);
  const stretch = track.slice(trip.odd[0], trip.odd[1] + 1);
  const [usual, episode] = [trip.ways ?? trip.own_trips, trip.episode ?? []].map((lines) =>
    lines.map((line) => planeLine(line)),
  );
  const [nextFix] = planeLine(trip.next_fix);
  const own = [...withoutStrays(track), ...stretch, ...(nextFix ? [nextFix] : []), ...episode.flat()];
  // A mover's other trips may lie anywhere, so they are in the frame only where they are what it is odd against.
  const isAgainstUsual = trip.ways || trip.episode || finding.kind === "out_of_range";
  return {
    subject: finding,
    leastM: LEAST_VIEW_M,
    frame: isAgainstUsual ? [...own, ...withoutStrays(usual.flat())] : own,
    stretch,
    hasTracks: true,
    legend: [
      legendKey("odd", trip.episode ? "the episode" : "odd stretch"),
      legendKey("ink", "this trip"),
      usual.length > 0 && legendKey("usual", trip.ways ? "the usual way" : "its other trips"),
      BACKGROUND_KEY,
    ],
    marks: (view) => {
      const pixels = track.map((point) => view.toPixel(point));
      const { halo, labels } = findingSpot(view, finding);
      if (nextFix) labels.push({ pixel: view.toPixel(nextFix), text: "next heard", isLoud: true });
      if (isAgainstUsual && !trip.ways && usual.length)
        labels.push({ pixel: view.toPixel(usual[0][0]), text: "its other trips", gap: 14 });
      const { left, top, right, bottom } = boundsOf(pixels);
      if (Math.hypot(right - left, bottom - top) > 2 * HALO_PIXELS)
        labels.push({ pixel: pixels[0], text: "start" }, { pixel: pixels.at(-1), text: "end" });
      return [
        usual.map((line) => lineMark(view, line, { class: "way" })),
        episode.map((line) => lineMark(view, line, { class: "episode" })),
        halo,
        lineMark(view, track, { class: "track", id: "track" }),
        svg("path", { class: "fixes", d: dotsOf(pixels) }),
        lineMark(view, stretch, { class: "odd", id: "stretch" }),
        nextFix && lineMark(view, [track.at(-1), nextFix], { class: "odd unheard" }),
        headingMarks(pixels),
        [pixels[0], pixels.at(-1)].map((pixel) => circleMark(pixel, 5.5, { class: "dot" })),
        labelMarks(view, labels),
      ];
    },
  };
}

export function dayScene(finding, day) {
  const track = planeLine(day.line);
  const visits = day.visits.filter((visit) => visit.located).map((visit, i) => ({ ...visit, point: track[i] }));
  const haunts = day.places.map((place) => ({ ...place, point: planeLine(place.at)[0] }));
  const oddFirst = visits.toSorted((a, b) => b.odd - a.odd);
  const spots = [...Map.groupBy(oddFirst, (visit) => visit.point.join()).values()];
  const visitLabel = (visit) => `${visit.local_s === null ? "" : clockWords(visit.local_s * 1000)} ${visit.place}`;
  return {
    subject: finding,
    leastM: LEAST_VIEW_M,
    frame: [...track, ...haunts.slice(0, 6).map((haunt) => haunt.point)],
    legend: [
      legendKey("odd", "odd visits"),
      legendKey("ink", "this day"),
      legendKey("usual", "their usual places"),
      BACKGROUND_KEY,
    ],
    marks: (view) => [
      haunts.map((haunt) => {
        const radius = 4 + 14 * Math.sqrt(haunt.visits / haunts[0].visits);
        return circleMark(
          view.toPixel(haunt.point),
          radius,
          { class: "haunt" },
          `${haunt.place} ${counted(haunt.visits, "visit")}`,
        );
      }),
      lineMark(view, track, { class: "track", id: "track" }),
      oddFirst
        .toReversed()
        .map((visit) =>
          circleMark(
            view.toPixel(visit.point),
            6,
            { class: "dot", style: hueStyle(visit.odd ? "odd" : "ink") },
            visitLabel(visit),
          ),
        ),
      labelMarks(view, [
        ...spots.map(([first, ...again]) => ({
          pixel: view.toPixel(first.point),
          text: visitLabel(first) + (again.length ? ` +${again.length}` : ""),
          isLoud: first.odd,
          gap: 10,
        })),
        ...haunts
          .slice(0, 3)
          .filter((haunt) => haunt.place && visits.every((visit) => pixelsApart(visit.point, haunt.point) > 0))
          .map((haunt) => ({ pixel: view.toPixel(haunt.point), text: `usual ${haunt.place}`, gap: 16 })),
      ]),
    ],
  };
}
