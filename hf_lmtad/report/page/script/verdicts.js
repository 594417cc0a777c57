// The reader's verdicts and notes. They are kept in the browser, under each finding's id.
import { contents, findingById, findings, positionOf } from "./data.js";
import { byId } from "./dom.js";
import { distanceM } from "./projection.js";

const STORAGE_PREFIX = "lmtad:";
const edits = new Map();
const repeatOf = new Map();
// The second part of an id stands for the mover.
const moverKey = (finding) => finding.finding_id.split("-")[1];
const byMoverKey = Map.groupBy(findings, moverKey);

/** What the reviewed file said. */
function filed(finding) {
  return { verdict: finding.verdict === "muted" ? "" : finding.verdict, note: finding.note };
}

function ownWords(finding) {
  return edits.get(finding) ?? filed(finding);
}

/** The `verdict`, `note` and `repeat_of` that hold now. */
export function reviewOf(finding) {
  const { verdict, note } = ownWords(finding);
  const original = verdict ? undefined : repeatOf.get(finding);
  return { verdict: original === undefined ? verdict : "muted", note, repeat_of: original ?? "" };
}

export function isSetAside(finding) {
  return ["dismissed", "muted"].includes(reviewOf(finding).verdict);
}

/** The rule of review/verdicts.py, so that the page mutes at once what the next run will. */
function isRepeat(finding, dismissed) {
  const kinds = dismissed.kind === "episode" ? [dismissed.kind] : dismissed.kinds;
  if (!kinds.includes(finding.kind) || finding.category !== dismissed.category) return false;
  const [here, there] = [positionOf(finding), positionOf(dismissed)];
  if (here && there) return distanceM(here, there) <= (dismissed.radius_m ?? contents.default_radius_m);
  return dismissed.place ? finding.place === dismissed.place : finding.text === dismissed.text;
}

function muteRepeats(ofOneMover) {
  const dismissed = ofOneMover.filter((finding) => ownWords(finding).verdict === "dismissed");
  for (const finding of ofOneMover) {
    const isMutedByEarlierRun = finding.verdict === "muted" && !findingById.has(finding.repeat_of);
    const original = dismissed.find((other) => isRepeat(finding, other))?.finding_id;
    repeatOf.set(finding, isMutedByEarlierRun ? finding.repeat_of : original);
  }
}

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    byId("storage-fault").hidden = false;
  }
}

/** `changes` has a `verdict`, a `note` or both. */
export function judge(finding, changes) {
  const { verdict, note } = { ...ownWords(finding), ...changes };
  edits.set(finding, { verdict, note });
  const stored = JSON.stringify({ verdict, note, filed: filed(finding) });
  withStorage((storage) => storage.setItem(STORAGE_PREFIX + finding.finding_id, stored));
  muteRepeats(byMoverKey.get(moverKey(finding)));
}

/** An edit holds only over what it was made on. If a reviewed file has said otherwise since, the file is right. */
export function loadVerdicts() {
  withStorage((storage) => {
    for (const key of Object.keys(storage).filter((key) => key.startsWith(STORAGE_PREFIX))) {
      const finding = findingById.get(key.slice(STORAGE_PREFIX.length));
      const stored = JSON.parse(storage.getItem(key));
      if (finding && JSON.stringify(stored.filed) === JSON.stringify(filed(finding))) edits.set(finding, stored);
    }
  });
  byMoverKey.forEach(muteRepeats);
}
