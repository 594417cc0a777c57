// A finding, a mover or an event in brief, as a link to it.
import { contents, findingsByMover, hueOfKind, hueStyle } from "./data.js";
import { html } from "./dom.js";
import { eventLink, findingLink, moverLink, state } from "./state.js";
import { reviewOf } from "./verdicts.js";
import {
  capitalised,
  counted,
  joined,
  MOVER_NOUN,
  moverWords,
  numberWords,
  spaced,
  startWords,
  whoWords,
} from "./words.js";

export const TRAJECTORY_NOUN = contents.is_route ? "trip" : "day";

export function kindBadge(kind) {
  return html("span", { class: "badge", style: hueStyle(hueOfKind(kind)) }, spaced(kind));
}

export function verdictBadge(finding) {
  const { verdict } = reviewOf(finding);
  return verdict && html("span", { class: `badge ${verdict}` }, verdict);
}

export function scoreWords(item) {
  return item.score === undefined ? "" : `score ${item.score.toFixed(1)}`;
}

function entry(attributes, title, badges, text, facts) {
  return html(
    "a",
    { class: "entry", ...attributes },
    html("span", { class: "top" }, html("b", {}, title), badges),
    text && html("p", {}, capitalised(text)),
    html("small", {}, facts),
  );
}

export function findingEntry(finding) {
  return entry(
    { href: findingLink(finding), "data-id": finding.finding_id, "aria-current": finding.finding_id === state.finding },
    whoWords(finding),
    [verdictBadge(finding), kindBadge(finding.kind)],
    finding.text,
    joined(startWords(finding), scoreWords(finding), reviewOf(finding).note && "has a note"),
  );
}

export function moverFacts(mover) {
  const flagged = `${numberWords(mover.flagged)} of ${counted(mover.trajectories, TRAJECTORY_NOUN)} flagged`;
  // Its words count neither of these among its trips.
  const uncounted = [
    mover.disrupted > 0 && `${numberWords(mover.disrupted)} caught in a disruption`,
    mover.unscored > 0 && `${numberWords(mover.unscored)} not scored`,
  ];
  const found = counted(findingsByMover.get(mover.id)?.length ?? 0, "finding");
  return joined(found, flagged, ...uncounted, scoreWords(mover));
}

export function moverEntry(mover) {
  const attributes = { href: moverLink(mover.id), "data-id": mover.id, "aria-current": mover.id === state.mover };
  return entry(attributes, moverWords(mover.id), [], mover.text, moverFacts(mover));
}

export function eventTitle(event) {
  const who = event.user_ids.length === 2 ? event.user_ids.map((id) => moverWords(id)).join(" and ") : "";
  return who || `${counted(event.user_ids.length, MOVER_NOUN)} ${spaced(event.way ?? "")}`.trim();
}

export function eventEntry(event) {
  return entry(
    { href: eventLink(event.event_id), "data-id": event.event_id, "aria-current": event.event_id === state.event },
    eventTitle(event),
    kindBadge(event.kind),
    event.text,
    joined(startWords(event), scoreWords(event)),
  );
}
