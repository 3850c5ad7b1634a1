// A list of links that is loaded a page at a time. Going back to it restores its length, scroll position and focus.

import { createElement } from "../../web/dom.js";
import { createNotice } from "./widgets.js";

export class RowList {
  element = createElement("div.row-list");
  #rowsElement = createElement("ol.rows.card");
  #moreButton = createElement("button.more", { onclick: () => this.#appendPage() }, "Show more");
  #errorElement = createElement("div");
  #savedPosition = history.state;
  #url = location.href;
  #pageSize;
  #loadRows;
  #isLoading = false;
  #savePosition = (event) => {
    if (location.href !== this.#url) return;
    const href = event.target.closest?.("a.row")?.getAttribute("href") ?? history.state?.href;
    history.replaceState({ rowCount: this.#rowsElement.children.length, scrollY, href }, "");
  };

  keyBindings = {
    j: () => this.#moveFocus(1),
    k: () => this.#moveFocus(-1),
    arrowdown: () => this.#moveFocus(1),
    arrowup: () => this.#moveFocus(-1),
  };

  /** `loadRows` takes `offset` and `limit`, and resolves to an object with `rows` and `hasMore`. */
  constructor(pageSize, loadRows) {
    this.#pageSize = pageSize;
    this.#loadRows = loadRows;
    this.#rowsElement.onclick = this.#savePosition;
  }

  /** Returns the result of `loadRows`. */
  async loadFirstPage(emptyText) {
    const page = await this.#loadRows({ offset: 0, limit: Math.max(this.#pageSize, this.#savedPosition?.rowCount ?? 0) });
    this.#rowsElement.replaceChildren();
    this.#showPage(page);
    const content = page.rows.length ? this.#rowsElement : createElement("p.empty.card", {}, emptyText);
    this.element.replaceChildren(content, this.#errorElement, this.#moreButton);
    return page;
  }

  open() {
    const { scrollY = 0, href } = this.#savedPosition ?? {};
    this.#listLinks().find((link) => link.getAttribute("href") === href)?.focus({ preventScroll: true });
    scrollTo(0, scrollY);
    addEventListener("scrollend", this.#savePosition);
  }

  close() {
    removeEventListener("scrollend", this.#savePosition);
  }

  #listLinks() {
    return [...this.#rowsElement.querySelectorAll("a.row")];
  }

  #moveFocus(offset) {
    const links = this.#listLinks();
    links[Math.max(0, links.indexOf(document.activeElement) + offset)]?.focus();
  }

  #showPage({ rows, hasMore }) {
    this.#rowsElement.append(...rows.map((row) => createElement("li", {}, row)));
    this.#moreButton.hidden = !hasMore;
  }

  async #appendPage() {
    if (this.#isLoading) return;
    this.#isLoading = true;
    this.#errorElement.replaceChildren();
    try {
      const page = await this.#loadRows({ offset: this.#rowsElement.children.length, limit: this.#pageSize });
      this.#showPage(page);
      page.rows.find((row) => row.href)?.focus();
    } catch (error) {
      this.#errorElement.append(createNotice("error", `That did not work: ${error.message}.`));
    }
    this.#isLoading = false;
  }
}
