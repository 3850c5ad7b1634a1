// The results of a search.

import { createElement, formatCount } from "../../web/dom.js";
import { formatTime } from "../../web/time.js";
import { buildLectureLink, buildLink } from "./address.js";
import { requestJson } from "./api.js";
import { RowList } from "./rows.js";
import { announceText, createCourseSelect, createHeading, createNotice } from "./widgets.js";

const PAGE_SIZE = 20;
const MAX_HEADING_LENGTH = 80;
/** A search with no hits is repeated while the archive is being indexed. */
const RETRY_INTERVAL_MS = 2_000;
const INDEXING_MESSAGE = "The archive is being indexed, so there may be more results.";
const SOURCE_LABELS = { slide: "On a slide", name: "Lecture name", meaning: "Similar in meaning" };

function highlightMatches({ text, matches }) {
  const characters = [...text]; // The server's offsets count code points.
  const offsets = [0, ...matches.flat(), characters.length];
  return offsets.slice(1).map((end, index) => {
    const isMatch = index % 2 === 1;
    return createElement(isMatch ? "mark" : "span", {}, characters.slice(offsets[index], end).join(""));
  });
}

function createHitRow(hit) {
  return createElement("a.row.hit", { href: buildLectureLink(hit.video_id, hit.time_s) },
    createElement("span.time", {}, formatTime(hit.time_s)),
    createElement("span.stack", {},
      createElement("span.name", { dir: "auto" }, hit.title ?? `Chapter ${hit.chapter + 1}`),
      createElement("span", { dir: "auto" }, highlightMatches(hit)),
      createElement("bdi.muted.line", {}, hit.video_id)),
    SOURCE_LABELS[hit.source] && createElement("span.badge", {}, SOURCE_LABELS[hit.source]));
}

/** Hits are not replaced automatically, because the user may be about to open one. */
function createNotices(response, repeatSearch) {
  const notices = response.notices.map((text) => createNotice("info", text));
  if (response.index_error) {
    notices.push(createNotice("info", `Search is incomplete: ${response.index_error}`));
  } else if (response.indexing) {
    notices.push(createNotice("info", INDEXING_MESSAGE, response.hits.length ? { "Search again": repeatSearch } : {}));
  }
  return notices;
}

export async function createSearchView({ q: query, course = "" }, repeatSearch) {
  const countElement = createElement("p.muted");
  const noticesElement = createElement("div.notices");
  const rowList = new RowList(PAGE_SIZE, loadRows);
  let retryTimer;
  let isClosed = false;

  async function loadRows(paging) {
    const response = await requestJson("search", { q: query, course, ...paging });
    const count = formatCount(paging.offset + response.hits.length, "result");
    countElement.textContent = response.has_more ? `The first ${count}` : count;
    noticesElement.replaceChildren(...createNotices(response, repeatSearch));
    return { ...response, rows: response.hits.map(createHitRow), hasMore: response.has_more };
  }
  async function loadFirstPage() {
    const page = await rowList.loadFirstPage(course ? "Nothing found in this course." : "Nothing found.");
    if (page.indexing && !page.index_error && !page.rows.length && !isClosed) {
      retryTimer = setTimeout(() => loadFirstPage().catch(() => {}), RETRY_INTERVAL_MS);
    }
    return page;
  }

  const { courses } = await loadFirstPage();
  const title = query.length > MAX_HEADING_LENGTH ? `${query.slice(0, MAX_HEADING_LENGTH)}…` : query;
  const element = createElement("div.page", {},
    createElement("div.heading", {},
      createElement("div.stack", {},
        createHeading(createElement("span.muted", {}, "Search: "), createElement("bdi", {}, title)),
        countElement),
      createCourseSelect(courses, course, (value) => location.assign(buildLink({ q: query, course: value })))),
    noticesElement,
    rowList.element);
  return {
    title,
    element,
    keyBindings: rowList.keyBindings,
    open() {
      rowList.open();
      announceText(countElement.textContent);
    },
    close() {
      isClosed = true;
      clearTimeout(retryTimer);
      rowList.close();
    },
  };
}
