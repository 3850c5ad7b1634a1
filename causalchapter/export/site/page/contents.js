// The list of courses, and a course's table of contents.

import { createElement, formatCount } from "../../../web/dom.js";
import { formatTime } from "../../../web/time.js";
import { buildLink, buildMomentLink, catalog, catalogLectures, getCourseName, loadData, totalChapterCount } from "./data.js";
import { createBreadcrumbs, createHomeLink, createPagination, createText, createThumbnail, createTitle, formatDuration, parsePageNumber } from "./widgets.js";

export function createCoursesView() {
  const cards = catalog.courses.map((course) => createElement("li.card", {},
    createElement("h2", {}, createElement("a.link", { href: buildLink({ course: course.name }) }, createText(getCourseName(course)))),
    createElement("p.muted", {}, describeCourse(course)),
    createElement("ol", {}, course.preview.map((name, index) =>
      createElement("li", {}, createElement("a", { href: buildMomentLink(course.lectures[index][0], 0) }, createText(name))))),
    course.lectures.length > course.preview.length && createElement("a.link", { href: buildLink({ course: course.name }) },
      `All ${formatCount(course.lectures.length, "lecture")}`, createElement("span.visually-hidden", {}, ` of ${getCourseName(course)}`))));
  const totals = [[cards.length, "course"], [catalogLectures.length, "lecture"], [totalChapterCount, "chapter"]];
  const element = createElement("div.page", {},
    createTitle("Courses"),
    createElement("p.muted", {}, totals.map((total) => formatCount(...total)).join(" · ")),
    createElement("ul.courses", {}, cards));
  return { title: "Courses", element };
}

export async function createCourseView(course, route) {
  const pageNumber = parsePageNumber(route, course.pages.length);
  const lectures = await loadData(course.pages[pageNumber - 1]);
  const title = getCourseName(course);
  const element = createElement("div.page", {},
    createBreadcrumbs(catalog.courses.length > 1 && createHomeLink("Courses")),
    createTitle(title),
    createElement("p.muted", {}, describeCourse(course)),
    createElement("ol.lectures", {}, lectures.map(createLectureCard)),
    createPagination(route, pageNumber, course.pages.length));
  return { title, element };
}

const describeCourse = (course) => `${formatCount(course.lectures.length, "lecture")} · ${formatDuration(course.duration_s)}`;

function createLectureCard({ key, name, language, duration_s, thumbnails, chapters }) {
  const chapterItems = chapters.map((chapter) => createElement("li", {},
    createElement("a", { href: buildMomentLink(key, chapter.start_s) },
      createElement("span.time", {}, formatTime(chapter.start_s)), " ", createText(chapter.title, language))));
  return createElement("li.card", {},
    createThumbnail(thumbnails, 0, chapters.length),
    createElement("div.stack", {},
      createElement("h2", {}, createElement("a.link", { href: buildMomentLink(key, 0) }, createText(name))),
      createElement("p.muted", {}, `${formatCount(chapters.length, "chapter")} · ${formatDuration(duration_s)}`),
      createElement("ol.contents", {}, chapterItems)));
}
