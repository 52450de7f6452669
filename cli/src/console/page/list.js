// The list of chats, and finding one.

import { call, pages } from "./api.js";
import { h, render } from "./dom.js";
import { Feed } from "./feed.js";
import { brief, exact, SPEAKERS } from "./format.js";
import { button, empty, loading, tag, trouble } from "./parts.js";
import { link } from "./route.js";

/** @import {About, Summary} from "./api.js" */

const TYPING_MS = 250;

/** @param {string} text */
function bare(text) {
  return text.toLowerCase().replace(/[\s+().-]/g, "");
}

/**
 * The first mention of each chat.
 * @param {Summary[]} chats
 */
function distinct(chats) {
  const seen = new Set();
  return chats.filter(({ chat }) => !seen.has(chat) && seen.add(chat));
}

/**
 * @param {Summary} summary
 * @param {boolean} isOpen
 */
function row({ chat, last, needs_person, unanswered, paused_until, stranded }, isOpen) {
  const tags = [
    needs_person && tag("Needs a person", "warn"),
    unanswered && !needs_person && tag("Unanswered", "bad"),
    stranded && tag("Stranded", "bad"),
    paused_until && tag("Paused", "info"),
  ];
  return h(
    "li",
    { key: chat },
    h(
      "a",
      { href: link("chats", chat), "aria-current": isOpen },
      h("span.name", {}, h("bdi", {}, chat)),
      last && h("time", { datetime: last.at, title: exact(last.at) }, brief(last.at)),
      last &&
        h(
          "span.preview",
          {},
          last.by !== "customer" && h("span", {}, `${SPEAKERS[last.by]}:`),
          h("bdi", {}, last.text || "No text"),
        ),
      tags.some(Boolean) && h("span.tags", {}, tags),
    ),
  );
}

export class ChatList {
  #search = document.createElement("input");
  #depth = 1;
  #typing = 0;
  /** @type {string | null} */
  #open = null;
  #root;
  #about;
  #latest;
  #found;

  /**
   * @param {HTMLElement} root
   * @param {About} about
   */
  constructor(root, about) {
    this.#root = root;
    this.#about = about;
    const draw = () => this.#draw();
    this.#latest = new Feed(() => pages(this.#depth, (before) => call("chats", { before })), draw);
    this.#found = new Feed(() => call("chats", { find: this.#query }), draw);
    const label = "Find a chat by its number";
    Object.assign(this.#search, {
      type: "search",
      ariaLabel: label,
      placeholder: label,
      autocomplete: "off",
    });
    this.#search.oninput = () => {
      this.#found.reset();
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#lookUp(), TYPING_MS);
      this.#draw();
    };
    root.onkeydown = (event) => this.#onKey(event);
  }

  get #query() {
    return this.#search.value.trim();
  }

  #lookUp() {
    this.#found.every(this.#query ? this.#about.poll_seconds : null);
  }

  /** @param {string | null} chat */
  open(chat) {
    this.#open = chat;
    this.#latest.every(this.#about.poll_seconds);
    this.#lookUp();
    this.#draw();
  }

  close() {
    clearTimeout(this.#typing);
    this.#latest.every(null);
    this.#found.every(null);
  }

  refresh() {
    this.#latest.refresh();
    if (this.#query) this.#found.refresh();
  }

  focusSearch() {
    this.#search.focus();
    this.#search.select();
  }

  /** @param {string} chat */
  focusRow(chat) {
    (this.#rows.find((row) => row.getAttribute("href") === link("chats", chat)) ?? this.#rows[0])?.focus();
  }

  get #rows() {
    return [.../** @type {NodeListOf<HTMLElement>} */ (this.#root.querySelectorAll("li a"))];
  }

  /** @param {KeyboardEvent} event */
  async #onKey(event) {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      const stops = [this.#search, ...this.#rows];
      const at = stops.indexOf(/** @type {HTMLElement} */ (event.target));
      stops[at + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
    } else if (event.key === "Enter" && event.target === this.#search && this.#query) {
      // The whole number may be a chat that is not loaded, and also a part of one that is.
      clearTimeout(this.#typing);
      this.#lookUp();
      await this.#found.refresh();
      this.#rows[0]?.click();
    }
  }

  #nothing() {
    const feed = this.#query ? this.#found : this.#latest;
    if (!feed.value) return !feed.error && loading();
    if (this.#query) {
      return empty(
        "No chat matches",
        h("p", {}, "For an older chat, type its whole number, with the country code."),
      );
    }
    return empty(
      "No chats yet",
      h("p", {}, "They appear here as customers write."),
      h("p", {}, "Meanwhile, ", h("a", { href: link("try") }, "try your bot"), "."),
    );
  }

  #draw() {
    const loaded = this.#latest.value?.found.flatMap((page) => page.chats) ?? [];
    const matches = loaded.filter(({ chat }) => bare(chat).includes(bare(this.#query)));
    const chats = distinct([...(this.#found.value?.chats ?? []), ...matches]);
    const more = () => {
      this.#depth++;
      this.#latest.refresh();
    };
    render(
      this.#root,
      h("search", {}, this.#search),
      trouble(this.#latest.error ?? this.#found.error, () => this.refresh()),
      h(
        "div.rows",
        { tabindex: -1, "data-keeps-focus": true },
        h(
          "ul",
          {},
          chats.map((summary) => row(summary, summary.chat === this.#open)),
        ),
        chats.length === 0 && this.#nothing(),
        this.#latest.value?.hasMore && button("Show more chats", more),
      ),
      h("p.unseen", { role: "status" }, this.#found.value && `${chats.length} found`),
    );
  }
}
