// The dialog that lists a lecture's revisions, with what restoring each one would change.

import { createElement, formatCount } from "../../web/dom.js";
import { TIME_TOLERANCE_S, formatTime } from "../../web/time.js";
import { requestJson } from "./api.js";
import { createBadge, showDialog } from "./widgets.js";

const MAX_LISTED_DIFFERENCE_COUNT = 3;
/** It includes seconds, because one author often saves several revisions in a minute. */
const DATE_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** The markers in `markers` that `otherMarkers` lacks. */
function subtractMarkers(markers, otherMarkers) {
  const areEqual = (first, second) =>
    (first.title || null) === (second.title || null) && Math.abs(first.start_s - second.start_s) < TIME_TOLERANCE_S;
  return markers.filter((marker) => !otherMarkers.some((other) => areEqual(marker, other)));
}

function createDifference(label, markers) {
  if (!markers.length) return null;
  const texts = markers.map(({ start_s, title }) => `${formatTime(start_s)} ${title ?? "Untitled"}`);
  const omittedCount = texts.splice(MAX_LISTED_DIFFERENCE_COUNT).length;
  if (omittedCount) texts.push(`and ${omittedCount} more`);
  return createElement("span.muted", {}, `${label}: `, createElement("bdi", {}, texts.join(" · ")));
}

function describeRevision({ author, saved, state }) {
  if (!saved) return "The model’s chapters";
  const date = new Date(saved);
  const parts = [author, !Number.isNaN(date.getTime()) && DATE_FORMAT.format(date)];
  return [...parts, state === "new" && "back to the model’s chapters"].filter(Boolean).join(" · ");
}

function createRevisionRow(draft, revision, restoreRevision) {
  const added = subtractMarkers(revision.chapters, draft.chapters);
  const removed = subtractMarkers(draft.chapters, revision.chapters);
  const isCurrent = !added.length && !removed.length && (revision.state !== "new" || draft.state === "new");
  const description = describeRevision(revision);
  const options = { onclick: () => restoreRevision(revision), "aria-label": `Restore: ${description}` };
  return createElement("li", {},
    createElement("div.stack", {},
      createElement("span.name", {}, `${description} · ${formatCount(revision.chapters.length, "chapter")}`),
      createDifference("Brings back", added),
      createDifference("Removes", removed)),
    revision.state === "approved" && createBadge("approved"),
    isCurrent ? createElement("span.muted", {}, "Same as current") : createElement("button", options, "Restore"));
}

export async function showHistoryDialog(draft) {
  const statusElement = createElement("p.muted", { role: "status" }, "Loading…");
  const listElement = createElement("ol.revisions");
  const dialog = showDialog("History", statusElement, listElement);
  function restoreRevision(revision) {
    draft.restoreRevision(revision);
    dialog.close();
  }

  try {
    await draft.pendingSave;
    const { revisions } = await requestJson("revisions", { id: draft.lecture.id });
    listElement.append(...revisions.map((revision) => createRevisionRow(draft, revision, restoreRevision)));
    statusElement.textContent = "Restoring a revision saves it as a new one, so nothing is lost.";
  } catch (error) {
    statusElement.textContent = `That did not work: ${error.message}.`;
  }
}
