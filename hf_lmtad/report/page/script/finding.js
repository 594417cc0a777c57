// The view of one finding: who, what, when and where, its plots, and the reader's verdict.
import { historyPanel, seriesPanel } from "./charts.js";
import { contents, eventById, findingById, findingsByMover, moverById } from "./data.js";
import { stripsPanel, visitsPanel } from "./days.js";
import { html, panel } from "./dom.js";
import { eventEntry, findingEntry, kindBadge, scoreWords, TRAJECTORY_NOUN, verdictBadge } from "./entries.js";
import { dayScene, spotScene, tripScene } from "./scenes.js";
import { findingLink, linkTo, moverLink } from "./state.js";
import { judge, reviewOf } from "./verdicts.js";
import { joined, numberWords, periodWords, placeWords, whoWords } from "./words.js";

const MOST_RELATED = 5;

/** Giving the same verdict again takes it back. */
export function toggleVerdict(finding, verdict) {
  judge(finding, { verdict: reviewOf(finding).verdict === verdict ? "" : verdict });
}

function verdictRow(finding, redraw) {
  const review = reviewOf(finding);
  const button = (id, verdict, label) => {
    const onclick = () => {
      toggleVerdict(finding, verdict);
      redraw();
    };
    const attributes = { id, type: "button", "aria-pressed": review.verdict === verdict, onclick };
    return html("button", attributes, `${label} `, html("kbd", {}, label[0].toLowerCase()));
  };
  const oninput = (event) => judge(finding, { note: event.target.value });
  const note = html("textarea", { id: "note", rows: 1, placeholder: "Add a note (n)", "aria-label": "Note", oninput });
  note.value = review.note;
  return html(
    "div",
    { class: "row" },
    button("confirm", "confirmed", "Confirm"),
    button("dismiss", "dismissed", "Dismiss"),
    note,
  );
}

function pagerRow(finding, listed) {
  const at = listed.indexOf(finding);
  const step = (other, text, key) => other && html("a", { href: findingLink(other) }, `${text} `, html("kbd", {}, key));
  return html(
    "div",
    { class: "row" },
    html("a", { href: linkTo({ finding: "" }) }, "‹ Overview"),
    html("small", { class: "pager", id: "rank" }, `${numberWords(at + 1)} of ${numberWords(listed.length)}`),
    step(listed[at - 1], "Previous", "k"),
    step(listed[at + 1], "Next", "j"),
  );
}

function repeatWords(finding) {
  const { verdict, repeat_of } = reviewOf(finding);
  const original = findingById.get(repeat_of);
  const link = original
    ? html("a", { href: findingLink(original) }, "a dismissed finding")
    : "a finding dismissed earlier";
  return verdict === "muted" && html("p", {}, "Muted, as a repeat of ", link, ".");
}

function findingHead(finding, listed, redraw) {
  const who = moverById.has(finding.user_id)
    ? html("a", { href: moverLink(finding.user_id) }, whoWords(finding))
    : whoWords(finding);
  const rarity = finding.p_value !== null && `p-value ${Number(finding.p_value.toPrecision(2))}`;
  return [
    pagerRow(finding, listed),
    html(
      "div",
      { class: "row" },
      html("h2", { id: "who" }, who),
      kindBadge(finding.kind),
      verdictBadge(finding),
      finding.isFault && html("small", {}, "may be a fault in the data"),
    ),
    html("p", { class: "text", id: "what" }, finding.text),
    html("p", { class: "facts", id: "facts" }, joined(periodWords(finding), finding.place, placeWords(finding))),
    html(
      "small",
      { id: "origin" },
      joined(
        finding.trajectory_id.startsWith(TRAJECTORY_NOUN)
          ? finding.trajectory_id
          : `${TRAJECTORY_NOUN} ${finding.trajectory_id}`,
        scoreWords(finding),
        rarity,
        finding.finding_id,
      ),
    ),
    repeatWords(finding),
    verdictRow(finding, redraw),
  ];
}

function relatedPanels(finding) {
  const others = (findingsByMover.get(finding.user_id ?? "") ?? []).filter(
    (other) => other !== finding && (finding.user_id || other.trajectory_id === finding.trajectory_id),
  );
  const event = eventById.get(finding.event_id);
  const more = others.length > MOST_RELATED ? `the first ${MOST_RELATED} of ${numberWords(others.length)}` : "";
  return [
    event && panel("An event at that time", `which this ${TRAJECTORY_NOUN} was in`, eventEntry(event)),
    others.length > 0 && panel(`Also from ${whoWords(finding)}`, more, others.slice(0, MOST_RELATED).map(findingEntry)),
  ];
}

export function findingView(finding, listed, redraw) {
  const detail = contents.details[finding.finding_id];
  const mover = finding.user_id || !contents.is_route ? moverById.get(finding.user_id ?? "") : null;
  const [head, past, related] = [
    findingHead(finding, listed, redraw),
    historyPanel(mover, finding),
    relatedPanels(finding),
  ];
  if (!detail) {
    const absent = panel("No plots", "", html("p", {}, `This page has no room for this ${TRAJECTORY_NOUN}'s track.`));
    return { head, scene: spotScene(finding), beside: [past, absent], below: related };
  }
  if (!contents.is_route) {
    return {
      head,
      scene: dayScene(finding, detail),
      beside: [stripsPanel(finding, detail), past],
      below: [visitsPanel(detail), related],
    };
  }
  const plots = detail.series.map((series) => seriesPanel(finding, detail, series));
  // Surprisal comes last, and gives way to the mover's history if there is anything else to plot.
  const spare = plots.length > 1 && past ? plots.pop() : null;
  const beside = finding.kind === "episode" ? [past, plots] : [plots, past];
  return { head, scene: tripScene(finding, detail), beside, below: [related, spare] };
}
