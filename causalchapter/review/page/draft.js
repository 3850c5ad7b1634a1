// A lecture's chapters while they are edited. Each change is saved immediately, and can be undone.

import { clamp } from "../../web/dom.js";
import { requestJson } from "./api.js";

const MIN_CHAPTER_S = 1;

export class Draft {
  /** The error of the last save, if it failed. */
  saveError = null;
  /** It resolves when no save is in progress. */
  pendingSave = Promise.resolve();
  /** Set when a colleague's changes have been loaded: their `author`, and `isApprovalRefused`. */
  lastMerge = null;
  #undoStack = [];
  #redoStack = [];
  #isSaving = false;
  #isDirty = false;
  /** The revision and the markers that the unsaved changes start from. The server merges against them. */
  #revision;
  #baseMarkers;
  #resolution = null;
  #deferredEdit = null;
  #onChange;
  #isInUse;

  /** While `isInUse()`, such as when a title is being typed, a colleague's changes do not shift the chapters. */
  constructor(lecture, onChange, isInUse) {
    this.lecture = lecture;
    this.#onChange = onChange;
    this.#isInUse = isInUse;
    this.#loadEdit(lecture);
  }

  get isUnsaved() {
    return this.#isDirty || this.#isSaving;
  }

  get hasRevision() {
    return this.#revision > 0 || this.#deferredEdit !== null;
  }

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  get canRedo() {
    return this.#redoStack.length > 0;
  }

  get markers() {
    return this.chapters.map(({ start_s, title }) => ({ start_s, title }));
  }

  getEnd(index) {
    return this.chapters[index + 1]?.start_s ?? this.lecture.duration_s;
  }

  /** The earliest and the latest time at which the chapter may start. */
  getStartRange(index) {
    return [this.chapters[index - 1].start_s + MIN_CHAPTER_S, this.getEnd(index) - MIN_CHAPTER_S];
  }

  renameChapter(index, title) {
    const chapter = { ...this.chapters[index], title: title.replace(/\s+/g, " ").trim() || null };
    if (chapter.title !== this.chapters[index].title) this.#applyChange(this.chapters.with(index, chapter));
  }

  moveStart(index, timeS) {
    const chapter = { ...this.chapters[index], start_s: clamp(timeS, ...this.getStartRange(index)) };
    if (chapter.start_s !== this.chapters[index].start_s) this.#applyChange(this.chapters.with(index, chapter));
  }

  canSplit(index, timeS) {
    return Math.min(timeS - this.chapters[index].start_s, this.getEnd(index) - timeS) >= MIN_CHAPTER_S;
  }

  splitChapter(index, timeS) {
    this.#applyChange(this.chapters.toSpliced(index + 1, 0, { start_s: timeS, title: null }));
  }

  mergeWithPrevious(index) {
    this.#applyChange(this.chapters.toSpliced(index, 1));
  }

  /** Approving an outdated edit also confirms it. */
  toggleApproval() {
    this.#applyChange(this.chapters, this.state === "approved" ? "edited" : "approved");
  }

  /** States that an edit made for an earlier version of the video fits the current one. */
  confirmEdit() {
    this.#applyChange(this.chapters);
  }

  /** The state "new" stands for the model's chapters. An earlier approval is not restored. */
  restoreRevision({ chapters, state }) {
    this.#applyChange(chapters, state === "new" ? "new" : "edited");
  }

  undoChange() {
    this.#moveInHistory(this.#undoStack, this.#redoStack);
  }

  redoChange() {
    this.#moveInHistory(this.#redoStack, this.#undoStack);
  }

  /** `winner` is "mine" or "theirs", and decides only the conflicts in `saveError`. */
  resolveConflicts(winner) {
    this.#resolution = { winner, revision: this.saveError.details.revision };
    this.saveChanges();
  }

  dropUnsavedChanges() {
    this.#isDirty = false;
  }

  saveChanges() {
    if (!this.#isSaving) this.pendingSave = this.#saveUntilClean();
    this.#onChange();
  }

  loadDeferredEdit() {
    if (!this.#deferredEdit || this.#isInUse()) return;
    this.#loadEdit(this.#deferredEdit);
    this.#onChange();
  }

  #loadEdit(edit) {
    if (edit.is_merged) {
      const isApprovalRefused = this.state === "approved" && edit.state !== "approved";
      this.lastMerge = { author: edit.merged_author, isApprovalRefused };
      // Undoing would also revert the colleague's changes.
      this.#undoStack = [];
      this.#redoStack = [];
    }
    this.chapters = edit.chapters;
    this.state = edit.state;
    this.author = edit.author;
    this.damage = edit.edit_damage;
    this.#revision = edit.revision;
    this.#baseMarkers = this.markers;
    this.#deferredEdit = null;
  }

  #moveInHistory(sourceStack, targetStack) {
    targetStack.push({ chapters: this.chapters, state: this.state });
    const { chapters, state } = sourceStack.pop();
    this.#setChapters(chapters, state === "outdated" ? "edited" : state);
  }

  #applyChange(chapters, state = "edited") {
    this.#undoStack.push({ chapters: this.chapters, state: this.state });
    this.#redoStack = [];
    this.#setChapters(chapters, state);
  }

  #setChapters(chapters, state) {
    // Prerequisites are indices, so after a split or a merge they are omitted until the server has renumbered them.
    const hasSameCount = chapters.length === this.chapters.length;
    this.chapters = hasSameCount ? chapters : chapters.map((chapter) => ({ ...chapter, prerequisites: null }));
    this.state = state;
    this.lastMerge = null;
    this.#deferredEdit = null;
    this.#isDirty = true;
    this.saveChanges();
  }

  async #saveUntilClean() {
    this.#isSaving = true;
    this.saveError = null;
    try {
      while (this.#isDirty) {
        this.#isDirty = false;
        await this.#sendChanges();
      }
    } catch (error) {
      this.saveError = error;
      this.#isDirty = true;
    }
    this.#isSaving = false;
    this.#onChange();
  }

  async #sendChanges() {
    const { markers } = this;
    const body = {
      chapters: this.state === "new" ? [] : markers,
      approved: this.state === "approved",
      revision: this.#revision,
      content_key: this.lecture.content_key,
      base_chapters: this.#baseMarkers,
      resolution: this.#resolution,
    };
    const savedEdit = await requestJson("lecture", { id: this.lecture.id }, { method: "PUT", body });
    this.#resolution = null;
    this.#baseMarkers = markers;
    // Until a colleague's changes are loaded the revision stays outdated, so that the next save merges them again.
    if (!savedEdit.is_merged) this.#revision = savedEdit.revision;
    if (this.#isDirty) return;
    if (savedEdit.is_merged && this.#isInUse()) this.#deferredEdit = savedEdit;
    else this.#loadEdit(savedEdit);
  }
}
