// The view of one lecture: its player, timeline, transcript and chapters.

import { clamp, createElement, formatCount } from "../../web/dom.js";
import { findIndexAtTime, formatTime } from "../../web/time.js";
import { Transcript } from "../../web/transcript.js";
import { buildLectureLink, buildLink, readFilters, readParameters } from "./address.js";
import { requestJson, serverEvents } from "./api.js";
import { ChapterList } from "./chapters.js";
import { createCommands } from "./commands.js";
import { Draft } from "./draft.js";
import { NoticeArea, createCommandNotices, createLectureNotices } from "./notices.js";
import { Player } from "./player.js";
import { Timeline } from "./timeline.js";
import { createBadge, createHeading, getLectureName } from "./widgets.js";

/** Browsers limit how often a page may change its URL. */
const ADDRESS_UPDATE_INTERVAL_MS = 400;
const TOOLBAR_COMMANDS = ["rename", "suggest", "split", "merge", "earlier", "later", "undo", "redo"];
/** The lectures that were left with Next, which does not return to them until it has run out of others. */
const skippedIds = new Set();

export async function createLectureView(id, timeS) {
  return new LectureView(await requestJson("lecture", { id }), timeS);
}

function describeSaveState(draft) {
  if (draft.saveError) return "Not saved";
  if (draft.isUnsaved) return "Saving…";
  return draft.hasRevision ? "Saved" : "";
}

class LectureView {
  #draft;
  #player;
  #timeline;
  #transcript;
  #chapterList;
  #commands;
  #keyBindings;
  #lectureNotices = new NoticeArea();
  #commandNotices = new NoticeArea();
  #stateElement = createElement("span.lecture-state", { role: "status" });
  #saveStateElement = createElement("span.save-state", { role: "status" });
  #detailsElement = createElement("span", { dir: "auto" });
  #authorElement = createElement("bdi.muted.stack");
  #paneButtons = ["chapters", "transcript"].map((pane) => this.#createPaneButton(pane));
  #listenerController = new AbortController();
  #viewers = [];
  #commandError = null;
  #addressTimer = null;
  #isOpeningNext = false;

  constructor(lecture, timeS) {
    const sentences = lecture.sentences.map(([start_s, text, score]) => ({ start_s, text, score }));
    const seekTo = (targetS) => this.#player.seekTo(clamp(targetS, 0, lecture.duration_s));
    const leaveFieldAndSeekTo = (targetS) => {
      this.#chapterList.leaveField();
      seekTo(targetS);
    };
    this.lectureId = lecture.id;
    this.title = getLectureName(lecture.id);
    this.#draft = new Draft(lecture, () => this.#render(), () => this.#isInUse());
    this.#player = new Player(lecture, sentences, clamp(timeS, 0, lecture.duration_s), () => this.#showPosition());
    this.#timeline = new Timeline(this.#draft, sentences, leaveFieldAndSeekTo);
    this.#chapterList = new ChapterList(this.#draft, seekTo);
    this.#transcript = new Transcript({
      sentences,
      slides: lecture.slides,
      language: lecture.language,
      emptyText: lecture.transcript_damage ? "The transcript is damaged." : undefined,
      seekTo: leaveFieldAndSeekTo,
    });
    ({ commands: this.#commands, keyBindings: this.#keyBindings } = createCommands({
      draft: this.#draft,
      sentences,
      player: this.#player,
      seekTo,
      focusTitle: (index) => {
        this.#showPane("chapters");
        this.#chapterList.focusTitle(index);
      },
      openNextLecture: () => this.#openNextLecture(),
    }));
    this.element = this.#createLayout();
  }

  get keyBindings() {
    return this.#timeline.isDragging || this.#isOpeningNext ? {} : this.#keyBindings;
  }

  open() {
    const options = { signal: this.#listenerController.signal, capture: true };
    serverEvents.addEventListener("response", () => this.#recoverFromOutage(), options);
    // Safari does not move the focus to a clicked button, so the field would stay uncommitted.
    this.element.addEventListener("click", (event) => {
      if (event.target.closest("button")) this.#chapterList.leaveField();
    }, options);
    for (const type of ["focusout", "close", "pointerup"]) {
      addEventListener(type, () => setTimeout(() => this.#draft.loadDeferredEdit()), options);
    }
    this.#render();
    this.#showPane("chapters");
  }

  close() {
    this.#listenerController.abort();
    clearTimeout(this.#addressTimer);
    this.#player.close();
  }

  buildLink() {
    return buildLectureLink(this.lectureId, this.#player.timeS);
  }

  isUnsaved() {
    return this.#draft.isUnsaved || this.#chapterList.hasUncommittedText;
  }

  finishEditing() {
    this.#chapterList.leaveField();
    return this.#draft.pendingSave;
  }

  showViewers(viewers) {
    this.#viewers = viewers;
    this.#renderNotices();
  }

  #createLayout() {
    const { approve, next, history } = this.#commands;
    return createElement("div.lecture", {},
      createElement("div.heading", {},
        createElement("div.stack", {},
          createHeading(this.title),
          createElement("p.muted", {},
            createElement("a.link", { href: buildLink() }, "All lectures"),
            " · ",
            this.#detailsElement)),
        this.#stateElement,
        approve.button,
        next.button),
      this.#lectureNotices.element,
      createElement("div.watching", {}, this.#player.element, this.#timeline.element),
      createElement("div.tabs.panes", {}, this.#paneButtons),
      this.#transcript.element,
      createElement("div.toolbar", { role: "group", "aria-label": "Commands" },
        createElement("div.tools", {},
          TOOLBAR_COMMANDS.map((name) => this.#commands[name].button),
          this.#saveStateElement),
        this.#commandNotices.element),
      createElement("section.editing.card", { "aria-label": "Chapters" },
        this.#chapterList.element,
        createElement("div.editing-footer", {}, this.#authorElement, history.button)));
  }

  /** A small screen shows one pane at a time. */
  #createPaneButton(pane) {
    return createElement("button", { name: pane, onclick: () => this.#showPane(pane) }, pane);
  }

  #showPane(pane) {
    this.element.dataset.pane = pane;
    for (const button of this.#paneButtons) button.ariaPressed = String(button.name === pane);
    this.#transcript.showTime(this.#player.timeS);
  }

  #isInUse() {
    const hasDialog = document.querySelector("dialog[open]") !== null;
    return hasDialog || this.#chapterList.typingIndex >= 0 || this.#timeline.isDragging;
  }

  #render() {
    const { chapters, lecture, state, author, saveError } = this.#draft;
    const focusedElement = document.activeElement;
    this.#timeline.render();
    this.#chapterList.render();
    this.#transcript.showChapters(chapters);
    this.#renderNotices();
    if (!this.#stateElement.querySelector(`.${state}`)) this.#stateElement.replaceChildren(createBadge(state));
    this.#saveStateElement.textContent = describeSaveState(this.#draft);
    this.#saveStateElement.classList.toggle("error", Boolean(saveError));
    this.#authorElement.textContent = author ? `Last saved by ${author}` : "";
    this.#commands.approve.setLabel(state === "approved" ? "Withdraw" : "Approve");
    this.#commands.approve.button.classList.toggle("primary", state !== "approved");
    const details = [lecture.course, formatCount(chapters.length, "chapter"), formatTime(lecture.duration_s)];
    this.#detailsElement.textContent = details.filter(Boolean).join(" · ");
    this.#showPosition();
    // Rendering removes the last row after a merge, and the buttons of a resolved notice.
    if (!focusedElement.isConnected) this.#chapterList.focusCurrentRow();
  }

  #renderNotices() {
    const showHistory = () => this.#commands.history.run();
    this.#lectureNotices.showNotices(createLectureNotices(this.#draft, this.#viewers, showHistory));
    this.#commandNotices.showNotices(createCommandNotices(this.#draft, this.#commandError));
  }

  #showPosition() {
    const { timeS } = this.#player;
    const { typingIndex } = this.#chapterList;
    const index = findIndexAtTime(this.#draft.chapters, timeS);
    if (typingIndex >= 0 && index !== typingIndex) {
      // Playback must not make another chapter the current one while this one is being typed in.
      this.#player.pause();
      this.#player.seekTo(this.#draft.chapters[typingIndex].start_s);
      return;
    }
    this.#timeline.showPosition(timeS, index);
    this.#chapterList.highlightChapter(index);
    this.#transcript.showTime(timeS);
    for (const command of Object.values(this.#commands)) command.updateButton();
    this.#addressTimer ??= setTimeout(() => this.#updateAddress(), ADDRESS_UPDATE_INTERVAL_MS);
  }

  #updateAddress() {
    this.#addressTimer = null;
    const isShown = this.element.isConnected && readParameters().id === this.lectureId;
    if (isShown) history.replaceState(null, "", this.buildLink());
  }

  #recoverFromOutage() {
    this.#player.reconnect();
    if (this.#draft.saveError?.isUnreachable) this.#draft.saveChanges();
    if (!this.#commandError) return;
    this.#commandError = null;
    this.#renderNotices();
  }

  async #openNextLecture() {
    if (this.#isOpeningNext) return;
    this.#isOpeningNext = true;
    try {
      const wasUnsaved = this.isUnsaved();
      await this.finishEditing();
      // The editor must see that the last save or approval has failed.
      if (this.#draft.saveError || (wasUnsaved && this.#draft.lastMerge?.isApprovalRefused)) return;
      const body = { skipped_ids: [...skippedIds, this.lectureId] };
      const { id } = await requestJson("next", readFilters(), { body });
      if (id) skippedIds.add(this.lectureId);
      else skippedIds.clear();
      if (this.element.isConnected) location.assign(id ? buildLectureLink(id) : buildLink());
    } catch (error) {
      this.#commandError = error;
      this.#renderNotices();
    } finally {
      this.#isOpeningNext = false;
    }
  }
}
