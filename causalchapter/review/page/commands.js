// The commands that edit a lecture. Each has a key and a button, and acts on the chapter at the playhead.

import { createElement, formatCount } from "../../web/dom.js";
import { TIME_TOLERANCE_S, findIndexAtTime } from "../../web/time.js";
import { showHistoryDialog } from "./history.js";
import { showTitleDialog } from "./titles.js";
import { createButtons, showDialog } from "./widgets.js";

/** The step that is used where there is no next or previous sentence. */
const FALLBACK_STEP_S = 5;
/** A step skips a sentence that starts this close. A step back needs more, because playback continues meanwhile. */
const MIN_FORWARD_STEP_S = 0.05;
const MIN_BACKWARD_STEP_S = 0.5;
/** A split is at the playhead if the current sentence started this long before it. */
const MAX_SPLIT_DISTANCE_S = 20;
/** Any other command runs only once for a held key or a double click. */
const HOLDABLE_KEYS = [",", "."];
const DOUBLE_CLICKABLE_KEYS = [...HOLDABLE_KEYS, "u", "y"];

class Command {
  #action;
  #isEnabled;
  #labelElement = createElement("span");

  constructor(key, label, action, isEnabled = () => true) {
    this.key = key;
    this.#action = action;
    this.#isEnabled = isEnabled;
    this.setLabel(label);
    const onclick = (event) => {
      if (event.detail <= 1 || DOUBLE_CLICKABLE_KEYS.includes(key)) this.run();
    };
    this.button = createElement("button", { onclick, "aria-keyshortcuts": key },
      this.#labelElement,
      createElement("kbd", { "aria-hidden": "true" }, key));
  }

  setLabel(label) {
    this.#labelElement.textContent = label;
  }

  /** The button is never `disabled`, because that would take its focus. */
  updateButton() {
    this.button.ariaDisabled = String(!this.#isEnabled());
  }

  run() {
    if (this.#isEnabled()) this.#action();
  }

  /** Letters on a button are ignored: they were probably meant for the field that Tab has just left. */
  handleKey(event) {
    const isOnButton = event.target.matches("button") && !event.target.closest(".transcript");
    if (!isOnButton && (!event.repeat || HOLDABLE_KEYS.includes(this.key))) this.run();
  }
}

/** Returns the commands by name, and the key bindings, which also move the playhead. */
export function createCommands({ draft, sentences, player, seekTo, focusTitle, openNextLecture }) {
  const starts = sentences.map((sentence) => sentence.start_s);
  const getIndex = () => findIndexAtTime(draft.chapters, player.timeS);
  const hasPreviousChapter = () => getIndex() > 0;

  function findNextStart(timeS) {
    return starts.find((startS) => startS > timeS + MIN_FORWARD_STEP_S) ?? timeS + FALLBACK_STEP_S;
  }
  function findPreviousStart(timeS) {
    return starts.findLast((startS) => startS < timeS - MIN_BACKWARD_STEP_S) ?? timeS - FALLBACK_STEP_S;
  }
  /** The start of the current sentence, or else the playhead. Undefined if the chapter can be split at neither. */
  function findSplitTime() {
    const sentenceStartS = starts.findLast((startS) => startS <= player.timeS + TIME_TOLERANCE_S);
    return [sentenceStartS, player.timeS].find(
      (timeS) => player.timeS - timeS < MAX_SPLIT_DISTANCE_S && draft.canSplit(getIndex(), timeS),
    );
  }
  function seekToChapter(index) {
    if (draft.chapters[index]) seekTo(draft.chapters[index].start_s);
  }
  function splitChapter() {
    const index = getIndex();
    draft.splitChapter(index, findSplitTime());
    seekToChapter(index + 1);
    focusTitle(index + 1);
  }
  function moveStart(findStart) {
    const index = getIndex();
    draft.moveStart(index, findStart(draft.chapters[index].start_s));
    seekToChapter(index);
  }
  function toggleApproval() {
    const untitled = draft.chapters.filter((chapter) => !chapter.title);
    if (draft.state === "approved" || !untitled.length) {
      draft.toggleApproval();
      return;
    }
    const index = draft.chapters.indexOf(untitled[0]);
    const createAction = (action) => () => {
      dialog.close();
      action();
    };
    const buttons = createButtons({
      "Add a title": createAction(() => focusTitle(index)),
      "Approve anyway": createAction(() => draft.toggleApproval()),
    });
    const dialog = showDialog(formatCount(untitled.length, "untitled chapter"),
      createElement("p", {}, `Students would see only a number, such as “Chapter ${index + 1}”.`),
      createElement("div.heading", {}, buttons));
    buttons[0].focus();
  }

  const commands = {
    rename: new Command("r", "Rename", () => focusTitle(getIndex())),
    suggest: new Command("t", "Suggest titles", () => showTitleDialog(draft, getIndex())),
    split: new Command("s", "Split here", splitChapter, () => findSplitTime() !== undefined),
    merge: new Command("m", "Merge up", () => draft.mergeWithPrevious(getIndex()), hasPreviousChapter),
    earlier: new Command(",", "Earlier", () => moveStart(findPreviousStart), hasPreviousChapter),
    later: new Command(".", "Later", () => moveStart(findNextStart), hasPreviousChapter),
    undo: new Command("u", "Undo", () => draft.undoChange(), () => draft.canUndo),
    redo: new Command("y", "Redo", () => draft.redoChange(), () => draft.canRedo),
    history: new Command("h", "History", () => showHistoryDialog(draft)),
    approve: new Command("a", "Approve", toggleApproval),
    next: new Command("n", "Next", openNextLecture),
  };
  const keyBindings = {
    ...Object.fromEntries(Object.values(commands).map((command) => [command.key, (event) => command.handleKey(event)])),
    "ctrl+z": () => commands.undo.run(),
    "ctrl+shift+z": () => commands.redo.run(),
    "ctrl+y": () => commands.redo.run(),
    escape: (event) => event.target.blur(),
    " ": () => player.togglePlayback(),
    j: () => seekToChapter(getIndex() + 1),
    k: () => seekToChapter(Math.max(0, getIndex() - 1)),
    arrowleft: () => seekTo(findPreviousStart(player.timeS)),
    arrowright: () => seekTo(findNextStart(player.timeS)),
  };
  return { commands, keyBindings };
}
