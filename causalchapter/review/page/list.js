// The list of lectures, with what each one needs from a person.

import { createElement, formatCount, formatPercent } from "../../web/dom.js";
import { formatTime } from "../../web/time.js";
import { buildLectureLink, buildLink, readFilters } from "./address.js";
import { requestJson } from "./api.js";
import { RowList } from "./rows.js";
import {
  STATE_LABELS, createBadge, createCourseSelect, createHeading, createSelect, formatNames, getLectureName,
} from "./widgets.js";

const PAGE_SIZE = 100;
const STATE_FILTER_LABELS = { "": "All", problem: "Needs attention", ...STATE_LABELS };
const ORDER_LABELS = [["", "Most urgent first"], ["name", "By name"]];

function describeFlags(flags) {
  const counts = Map.groupBy(flags, (flag) => flag.replaceAll("_", " "));
  return [...counts].map(([name, group]) => (group.length > 1 ? `${name} (${group.length})` : name)).join(", ");
}

/** Pairs of a tone and a text. */
function listProblems(lecture) {
  const isOpen = lecture.state !== "approved";
  const problems = [
    ["error", lecture.error && (lecture.state === "failed" ? lecture.error : `The last run failed: ${lecture.error}`)],
    ["error", lecture.damage],
    ["warning", lecture.warning && `Warning: ${lecture.warning}`],
    ["warning", lecture.untitled_count && formatCount(lecture.untitled_count, "untitled chapter")],
    ["warning", isOpen && lecture.flags?.length && `To check: ${describeFlags(lecture.flags)}`],
    ["info", lecture.viewers.length && `${formatNames(lecture.viewers)} ${lecture.viewers[1] ? "have" : "has"} it open`],
  ];
  return problems.filter(([, text]) => text);
}

function createMeter(fraction) {
  return createElement("span.meter", {}, createElement("span", { style: { width: formatPercent(fraction) } }));
}

function createLectureRow(lecture) {
  const name = getLectureName(lecture.id);
  const hasChapters = lecture.state !== "failed";
  const description = createElement("span.stack", {},
    createElement("span.name", {},
      createElement("bdi.muted", {}, lecture.id.slice(0, -name.length)),
      createElement("bdi", {}, name)),
    hasChapters && createElement("span.muted.line", { dir: "auto" }, lecture.titles.join(" · ")),
    listProblems(lecture).map(([tone, text]) => createElement(`span.problem.${tone}`, {}, text)));
  const state = createElement("span.state", {},
    createBadge(lecture.state),
    lecture.state !== "new" && lecture.author && createElement("bdi.muted.line", {}, `by ${lecture.author}`));
  if (!hasChapters) return createElement("div.row.lecture-row", {}, description, state);
  const size = `${formatCount(lecture.chapters, "chapter")} · ${formatTime(lecture.duration_s)}`;
  return createElement("a.row.lecture-row", { href: buildLectureLink(lecture.id) },
    description,
    createElement("span.muted.size", {}, size),
    createElement("span.muted.confidence", {}, `${Math.round(100 * lecture.confidence)}% confidence`),
    state);
}

function createStateFilter(stateCounts, selectedState) {
  const links = Object.entries(STATE_FILTER_LABELS)
    .filter(([state]) => stateCounts[state] || state === selectedState)
    .map(([state, label]) => {
      const options = { id: `state-${state}`, href: buildLink({ state }), "aria-current": state === selectedState };
      const count = (stateCounts[state] ?? 0).toLocaleString("en");
      return createElement("a", options, `${label} `, createElement("span.count", {}, count));
    });
  return createElement("nav.tabs", { "aria-label": "States" }, links);
}

export async function createListView({ course, state = "", order = "" }) {
  const filters = readFilters();
  const rowList = new RowList(PAGE_SIZE, async (paging) => {
    const response = await requestJson("lectures", { ...filters, ...paging });
    const hasMore = paging.offset + response.lectures.length < response.match_count;
    return { ...response, rows: response.lectures.map(createLectureRow), hasMore };
  });
  const { courses, state_counts: stateCounts } = await rowList.loadFirstPage("No lectures here.");
  const totalCount = Object.keys(STATE_LABELS).reduce((sum, name) => sum + (stateCounts[name] ?? 0), 0);
  const approvedCount = stateCounts.approved ?? 0;
  const progress = `${approvedCount.toLocaleString("en")} of ${formatCount(totalCount, "lecture")} approved`;
  const element = createElement("div.page", {},
    createElement("div.heading", {},
      createElement("div.stack", {},
        createHeading(course ?? "Lectures"),
        createElement("p.muted.progress", {}, createMeter(approvedCount / (totalCount || 1)), progress)),
      createCourseSelect(courses, course, (value) => location.assign(buildLink({ course: value }))),
      createSelect("order", "Order", ORDER_LABELS, order, (value) => location.assign(buildLink({ order: value })))),
    createStateFilter({ ...stateCounts, "": totalCount }, state),
    rowList.element);
  return {
    title: course ?? "Lectures",
    element,
    keyBindings: rowList.keyBindings,
    open: () => rowList.open(),
    close: () => rowList.close(),
  };
}
