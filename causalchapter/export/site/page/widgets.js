// The elements that several views share.

import { clamp, createElement, formatCount } from "../../../web/dom.js";
import { buildLink } from "./data.js";

export const createTitle = (text) => createElement("h1", { tabIndex: -1, dir: "auto" }, text);

/** Users' text, in its own direction and language. */
export const createText = (content, language) => createElement("bdi", { lang: language ?? "" }, content);

export const createHomeLink = (text) => createElement("a.link", { href: "#" }, text);

/** Tells a screen reader of a change that does not move the focus. */
export function announceMessage(message) {
  document.getElementById("announcement").textContent = message;
}

export function formatDuration(durationS) {
  const minutes = Math.max(1, Math.round(durationS / 60));
  return minutes < 120 ? `${minutes} min` : formatCount(Math.round(minutes / 60), "hour");
}

/** A lecture's thumbnails are the rows of one image. */
export function createThumbnail(url, chapterIndex, chapterCount) {
  const objectPosition = `0 ${(100 * chapterIndex) / Math.max(1, chapterCount - 1)}%`;
  return url && createElement("img.thumbnail", { loading: "lazy", alt: "", src: url, style: { objectPosition } });
}

export function createBreadcrumbs(...links) {
  const items = links.filter(Boolean).map((link) => createElement("li", {}, link));
  return items.length > 0 && createElement("nav.breadcrumbs", { "aria-label": "Breadcrumbs" }, createElement("ol", {}, items));
}

export const parsePageNumber = (route, pageCount) => clamp(Number.parseInt(route.page) || 1, 1, Math.max(1, pageCount));

export function createPagination(route, pageNumber, pageCount) {
  const createPageLink = (page, text) =>
    page >= 1 && page <= pageCount && createElement("a.button", { href: buildLink({ ...route, page }) }, text);
  return pageCount > 1 && createElement("nav.pagination", { "aria-label": "Pages" },
    createPageLink(pageNumber - 1, "Previous page"),
    createElement("span.muted", {}, `Page ${pageNumber} of ${pageCount.toLocaleString("en")}`),
    createPageLink(pageNumber + 1, "Next page"));
}

export function createMessageView(title, explanation, action = createHomeLink("Go to the first page")) {
  return { title, element: createElement("div.page.message", {}, createTitle(title), createElement("p.muted", {}, explanation), action) };
}
