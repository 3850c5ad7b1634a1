// A lecture's errors and warnings, with the buttons that resolve them.

import { createElement } from "../../web/dom.js";
import { formatTime } from "../../web/time.js";
import { createNotice, formatNames } from "./widgets.js";

const OUTDATED_MESSAGE = "The video has changed since these chapters were edited, so their times may be off.";

/** Shows notices, and keeps the elements of those that have not changed, with their focus. */
export class NoticeArea {
  element = createElement("div.notices");

  showNotices(notices) {
    const oldNotices = [...this.element.children];
    const findEqual = (elements, notice) => elements.find((element) => element.isEqualNode(notice));
    for (const notice of oldNotices) if (!findEqual(notices, notice)) notice.remove();
    this.element.append(...notices.filter((notice) => !findEqual(oldNotices, notice)));
  }
}

function describeMarkers(markers) {
  const descriptions = markers.map(({ start_s, title }) => `“${title ?? "Untitled"}” at ${formatTime(start_s)}`);
  return descriptions.join(", ") || "merged into the chapter before";
}

function createConflictNotice(draft) {
  const { message, details } = draft.saveError;
  const lines = details.conflicts.flatMap(({ mine, theirs }) => [
    createElement("span.version", {}, createElement("b", {}, "Yours: "), describeMarkers(mine)),
    createElement("span.version", {}, createElement("b", {}, "Theirs: "), describeMarkers(theirs)),
  ]);
  return createNotice("error", [`Not saved: ${message}. All other changes are kept either way.`, ...lines], {
    "Keep mine": () => draft.resolveConflicts("mine"),
    "Keep theirs": () => draft.resolveConflicts("theirs"),
  });
}

function createSaveErrorNotice(draft) {
  const { message, details } = draft.saveError;
  if (details.conflicts) return createConflictNotice(draft);
  function reloadPage() {
    draft.dropUnsavedChanges();
    location.reload();
  }
  const actions = details.is_content_changed
    ? { "Load the new video": reloadPage }
    : { "Try again": () => draft.saveChanges() };
  return createNotice("error", `Not saved: ${message}.`, actions);
}

function describeMerge({ author, isApprovalRefused }) {
  const advice = isApprovalRefused ? " Check them, and then approve the lecture again." : "";
  return `These chapters now include changes by ${author ?? "someone else"}.${advice}`;
}

/** The outcomes of the last commands. They are shown beside the commands. */
export function createCommandNotices(draft, commandError) {
  return [
    draft.saveError && createSaveErrorNotice(draft),
    draft.lastMerge && createNotice("info", describeMerge(draft.lastMerge)),
    commandError && createNotice("error", `That did not work: ${commandError.message}.`),
  ].filter(Boolean);
}

export function createLectureNotices(draft, viewers, showHistory) {
  const { error, warning, transcript_damage: transcriptDamage } = draft.lecture;
  const outdatedActions = { "They still fit": () => draft.confirmEdit(), "Compare with the model’s": showHistory };
  return [
    draft.state === "outdated" && createNotice("warning", OUTDATED_MESSAGE, outdatedActions),
    error && createNotice("error", `These chapters are from an earlier run. The last run failed: ${error}`),
    ...[draft.damage, transcriptDamage].map((damage) => damage && createNotice("error", `${damage}.`)),
    warning && createNotice("warning", `Warning: ${warning}`),
    viewers.length && createNotice("info", `Also viewing this lecture: ${formatNames(viewers)}`),
  ].filter(Boolean);
}
