// The view of search results. Each result links to the moment of the passage that it quotes.

import { createElement, formatCount } from "../../../web/dom.js";
import { formatTime } from "../../../web/time.js";
import { buildLink, buildMomentLink, catalog, catalogLectures, findCourse, getCourseName, loadLecture } from "./data.js";
import { searchChapters } from "./search.js";
import { UNSPACED_CHARACTERS, parseQuery, splitTerms } from "./terms.js";
import { createPagination, createText, createThumbnail, createTitle, parsePageNumber } from "./widgets.js";

const RESULT_PAGE_SIZE = 10;
const WORD_PATTERN = new RegExp(`([${UNSPACED_CHARACTERS}]|(?:(?![${UNSPACED_CHARACTERS}])[\\p{L}\\p{M}\\p{N}])+)`, "u");

export async function createResultsView(route) {
  const course = findCourse(route.course);
  const queryTerms = parseQuery(route.q);
  const { chapterNumbers = [], missingTerms } = queryTerms.length ? await searchChapters(queryTerms, course) : {};
  const pageCount = Math.ceil(chapterNumbers.length / RESULT_PAGE_SIZE);
  const pageNumber = parsePageNumber(route, pageCount);
  const pageChapterNumbers = chapterNumbers.slice((pageNumber - 1) * RESULT_PAGE_SIZE, pageNumber * RESULT_PAGE_SIZE);
  const items = await Promise.all(pageChapterNumbers.map((number) => createResult(number, queryTerms)));
  const title = `Search for “${route.q}”`;
  const announcement = items.length ? `Found ${formatCount(chapterNumbers.length, "chapter")}.` : explainNoMatch(missingTerms);
  const element = createElement("div.page", {},
    createElement("div.heading", {},
      createElement("div.stack", {}, createTitle(title), items.length > 0 && createElement("p.muted", {}, announcement)),
      catalog.courses.length > 1 && createCourseFilter(route.q, course)),
    items.length ? createElement("ol.results", {}, items) : createElement("p.empty.card", {}, announcement),
    createPagination(route, pageNumber, pageCount));
  return { title, element, announcement };
}

function explainNoMatch(missingTerms) {
  if (!missingTerms) return "No matches. A search needs at least one word or number.";
  if (!missingTerms.length) return "No matches. Each word occurs, but no chapter has them all. Try fewer words.";
  const words = new Intl.ListFormat("en", { type: "disjunction" }).format(missingTerms.map((term) => `“${term.text}”`));
  return `No matches. No lecture here contains ${words}.`;
}

function createCourseFilter(query, selectedCourse) {
  const onchange = (event) => {
    location.hash = buildLink({ q: query, course: catalog.courses[event.target.selectedIndex - 1]?.name });
  };
  return createElement("select", { id: "course-filter", "aria-label": "Course to search", onchange },
    createElement("option", {}, "All courses"),
    catalog.courses.map((course) => createElement("option", { selected: course === selectedCourse }, getCourseName(course))));
}

async function createResult(chapterNumber, queryTerms) {
  const { key, course, firstChapterNumber } = catalogLectures.findLast((entry) => entry.firstChapterNumber <= chapterNumber);
  const lecture = await loadLecture(key);
  const index = Math.min(chapterNumber - firstChapterNumber, lecture.chapters.length - 1);
  const passage = selectPassage(lecture, index, queryTerms);
  const highlightText = (text) => createText(highlightMatches(text, queryTerms), lecture.language);
  return createElement("li.card", {},
    createThumbnail(lecture.media.thumbnails, index, lecture.chapters.length),
    createElement("div.stack", {},
      createElement("h2", {},
        createElement("a.link", { href: buildMomentLink(key, passage.startS, passage.paneName) }, highlightText(lecture.chapters[index].title))),
      createElement("p.muted", {}, course.name && createText(course.name), course.name && " · ", highlightText(lecture.name)),
      createElement("p.passage", {},
        createElement("span.time", {}, formatTime(passage.startS)),
        passage.paneName === "slides" && createElement("span.badge", {}, "Slide"),
        highlightText(passage.text))));
}

/** The first passage with the most words of the query, or the chapter's opening if its title has as many. */
function selectPassage(lecture, index, queryTerms) {
  const chapter = lecture.chapters[index];
  const endS = lecture.chapters[index + 1]?.start_s ?? Infinity;
  const passages = [
    ...lecture.sentences.map(([startS, , text]) => ({ startS, text, paneName: "transcript" })),
    ...lecture.slides.map(([startS, , text]) => ({ startS, text, paneName: "slides" })),
  ].filter(({ startS }) => startS >= chapter.start_s && startS < endS);
  const countMatches = (text) => {
    const terms = splitTerms(text);
    return queryTerms.filter((queryTerm) => terms.some((term) => queryTerm.matchesTerm(term))).length;
  };
  let bestPassage = { startS: chapter.start_s, text: chapter.summary || (passages[0]?.text ?? "") };
  let bestCount = countMatches(index ? chapter.title : `${chapter.title} ${lecture.name}`);
  for (const passage of passages) {
    const count = countMatches(passage.text);
    if (count > bestCount) [bestPassage, bestCount] = [passage, count];
  }
  return bestPassage;
}

function highlightMatches(text, queryTerms) {
  // In a script without spaces, a word is one character, and a query's terms overlap.
  const isMatch = (word) => splitTerms(word).some((term) => queryTerms.some((queryTerm) =>
    queryTerm.matchesTerm(term) || (queryTerm.isPrefix && queryTerm.text.length === 2 && queryTerm.text[0] === term)));
  return text.split(WORD_PATTERN).map((part, index) => (index % 2 && isMatch(part) ? createElement("mark", {}, part) : part));
}
