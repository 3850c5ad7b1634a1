// Shows the view that the URL's fragment names, and runs the header.
//
// A view has a `title` and an `element`. It may have `keyBindings`, `open`, `close`, and what `confirmLeave` and
// `reportPresence` use.

import { createElement } from "../../web/dom.js";
import { buildLink, readParameters } from "./address.js";
import { requestJson } from "./api.js";
import { areShortcutsEnabled, listenForKeys, setShortcutsEnabled } from "./keyboard.js";
import { createLectureView } from "./lecture.js";
import { createListView } from "./list.js";
import { reportPresence } from "./presence.js";
import { createSearchView } from "./search.js";
import { createHeading, createNotice } from "./widgets.js";

const SEARCH_DEBOUNCE_MS = 150;

const main = document.querySelector("main");
const searchInput = document.querySelector("#query");
const helpDialog = document.querySelector("#help-dialog");
const shortcutsCheckbox = document.querySelector("#shortcuts");
let currentView;
let navigationCount = 0;
/** Meanwhile the old view takes no keys, which are meant for the new one. */
let isNavigating = false;
let searchTimer;

async function createView(parameters) {
  try {
    if (parameters.id) return await createLectureView(parameters.id, Number(parameters.t) || 0);
    return await (parameters.q ? createSearchView(parameters, showRequestedView) : createListView(parameters));
  } catch (error) {
    const notice = createNotice("error", `That did not work: ${error.message}.`, { "Try again": showRequestedView });
    return { title: "Error", element: createElement("div.page", {}, createHeading("Error"), notice) };
  }
}

async function confirmLeave() {
  await currentView?.finishEditing?.();
  return !currentView?.isUnsaved?.() || confirm("Your last changes are not saved. Leave anyway?");
}

/** Returns whether the view was shown. */
async function showRequestedView() {
  const navigationNumber = ++navigationCount;
  isNavigating = true;
  if (!(await confirmLeave())) {
    isNavigating = false;
    history.pushState(null, "", currentView.buildLink());
    return false;
  }
  const parameters = readParameters();
  const view = await createView(parameters);
  if (navigationNumber !== navigationCount) {
    view.close?.(); // A later navigation has superseded this one.
    return false;
  }
  isNavigating = false;
  replaceView(view);
  if (document.activeElement !== searchInput) searchInput.value = parameters.q ?? "";
  return true;
}

function replaceView(view) {
  const focusedId = document.activeElement.id;
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  currentView?.close?.();
  if (currentView?.lectureId || view.lectureId) reportPresence(view);
  currentView = view;
  document.title = `${view.title} · CausalChapter`;
  main.replaceChildren(view.element);
  scrollTo(0, 0);
  ((focusedId && document.getElementById(focusedId)) || main.querySelector("h1")).focus({ preventScroll: true });
  view.open?.();
}

function navigateToSearch() {
  clearTimeout(searchTimer);
  const link = buildLink({ q: searchInput.value.trim() });
  // A search has one history entry, so one step back leaves it.
  if (readParameters().q) history.replaceState(null, "", link);
  else history.pushState(null, "", link);
  return showRequestedView();
}

async function handleSearchKey(event) {
  if (event.isComposing || !["Enter", "ArrowDown", "Escape"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "Escape") {
    clearTimeout(searchTimer);
    searchInput.value = readParameters().q ?? "";
    main.querySelector("h1").focus({ preventScroll: true });
  } else if (searchInput.value.trim() && (await navigateToSearch())) {
    main.querySelector("a.row")?.focus();
  }
}

function focusSearchInput() {
  searchInput.focus();
  searchInput.select();
}

function showHelp() {
  shortcutsCheckbox.checked = areShortcutsEnabled();
  helpDialog.showModal();
}

async function showReviewerName() {
  const reviewer = await requestJson("reviewer").catch(() => null); // The view reports the same error.
  document.querySelector("#reviewer").textContent = reviewer?.name ?? "";
}

searchInput.oninput = () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(navigateToSearch, SEARCH_DEBOUNCE_MS);
};
searchInput.onkeydown = handleSearchKey;
shortcutsCheckbox.onchange = () => setShortcutsEnabled(shortcutsCheckbox.checked);
document.querySelector("#help").onclick = showHelp;
document.querySelector("#close-help").onclick = () => helpDialog.close();
listenForKeys(() => ({ "/": focusSearchInput, "?": showHelp, ...(!isNavigating && currentView?.keyBindings) }));
addEventListener("beforeunload", (event) => {
  if (currentView?.isUnsaved?.()) event.preventDefault();
});
addEventListener("pagehide", () => {
  if (currentView?.lectureId) reportPresence(null);
});
addEventListener("pageshow", (event) => {
  if (event.persisted) reportPresence(currentView);
});
addEventListener("hashchange", showRequestedView);
history.scrollRestoration = "manual";
showRequestedView();
showReviewerName();
