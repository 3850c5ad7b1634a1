// Shows the view that the URL's fragment names: `lecture` with `t` and `show`, `q`, or `course`, and `page` for a long list.

import { createElement } from "../../../web/dom.js";
import { createCourseView, createCoursesView } from "./contents.js";
import { buildLink, catalog, catalogLectures, findCourse, loadLecture } from "./data.js";
import { LectureView } from "./lecture.js";
import { createResultsView } from "./results.js";
import { announceMessage, createMessageView } from "./widgets.js";

const main = document.querySelector("main");
const queryInput = document.getElementById("query");
let currentView = null;
let navigationCount = 0;

async function createView(route) {
  if (route.lecture) {
    const entry = catalogLectures.find(({ key }) => key === route.lecture);
    if (!entry) return createMessageView("This lecture is not available", "It may have been withdrawn or renamed.");
    return new LectureView(await loadLecture(entry.key), entry.course);
  }
  if (route.q) return createResultsView(route);
  if (route.course !== undefined) {
    const course = findCourse(route.course);
    if (!course) return createMessageView("This course is not available", "It may have been withdrawn or renamed.");
    return createCourseView(course, route);
  }
  if (!catalog.courses.length) return createMessageView(catalog.title, "No lectures are published at the moment.", null);
  return catalog.courses.length === 1 ? createCourseView(catalog.courses[0], route) : createCoursesView();
}

function createErrorView(error) {
  console.error(error);
  const button = createElement("button.primary", { onclick: () => location.reload() }, "Reload");
  return createMessageView("This page could not be loaded", "The connection may be down, or the site may have been updated.", button);
}

async function showUrl(url) {
  const navigationNumber = ++navigationCount;
  const route = Object.fromEntries(new URLSearchParams(new URL(url).hash.slice(1)));
  main.removeAttribute("aria-busy");
  if (route.lecture && route.lecture === currentView?.key) return currentView.showRoute(route);

  queryInput.value = route.q ?? "";
  main.setAttribute("aria-busy", "true");
  const view = await createView(route).catch(createErrorView);
  if (navigationNumber !== navigationCount) return view.close?.();
  const focusedId = main.contains(document.activeElement) ? document.activeElement.id : "";
  const isFirstView = !currentView;
  currentView?.close?.();
  currentView = view;
  main.replaceChildren(view.element);
  main.removeAttribute("aria-busy");
  document.title = view.title === catalog.title ? view.title : `${view.title} – ${catalog.title}`;
  announceMessage(view.announcement ?? "");
  view.showRoute?.(route);
  if (!isFirstView) (document.getElementById(focusedId) ?? main.querySelector("h1")).focus({ preventScroll: true });
  scrollTo(0, history.state?.scrollY ?? 0);
  view.scrollToPassage?.(route.show);
}

queryInput.form.onsubmit = (event) => {
  event.preventDefault();
  const query = queryInput.value.trim();
  if (!query) return;
  if (location.hash === buildLink({ q: query })) showUrl(location.href);
  else location.hash = buildLink({ q: query });
};

// A view is built after the browser has tried to restore the scroll position, so the position is saved with the entry.
history.scrollRestoration = "manual";
main.addEventListener("click", () => history.replaceState({ scrollY }, ""), { capture: true });
// A late event of the player may have overwritten `location` by the time this one is handled.
addEventListener("hashchange", (event) => showUrl(event.newURL));
showUrl(location.href);
