// What `whasp-inbox status` says, with the charts below it.

import { call, punctuate } from "./api.js";
import { chartsView } from "./charts.js";
import { h, render } from "./dom.js";
import { Feed } from "./feed.js";
import { count, span } from "./format.js";
import { button, loading, prose, trouble } from "./parts.js";
import { link } from "./route.js";

/**
 * @import {About, Health} from "./api.js"
 * @import {Tone} from "./parts.js"
 */

/** @param {Health} health */
function verdict({ ok, problems }) {
  const trouble = problems.length ? count(problems.length, "problem") : "Something needs a person";
  return h(
    `div.verdict.${ok ? "good" : "bad"}`,
    { role: "status" },
    h("h2", {}, ok ? "All is well" : trouble),
    ok && problems.length === 0 && h("p", {}, "Nothing is failing, and nobody is waiting for a person."),
    h(
      "ul",
      {},
      problems.map((problem) => h("li", {}, prose(punctuate(problem)))),
    ),
    !ok && h("a", { href: link("chats") }, "Go to the chats"),
  );
}

/**
 * @param {string} name
 * @param {number} value
 * @param {Tone} tone Its colour, unless it is zero.
 * @param {string} note
 * @param {boolean} isExact
 */
function tile(name, value, tone, note, isExact = true) {
  return h(
    `div.card.tile.${value ? tone : "plain"}`,
    {},
    h("dt", {}, name),
    h("dd.figure", {}, `${value.toLocaleString()}${isExact ? "" : "+"}`),
    h("dd.hint", {}, note),
  );
}

/**
 * @param {Health} health
 * @param {boolean} isStack
 */
function tiles(health, isStack) {
  const oldest = health.pending ? health.oldest_pending_seconds : null;
  const letters = isStack && health.dead_letters !== null && count(health.dead_letters, "dead letter");
  return h(
    "dl.tiles",
    {},
    tile("Need a person", health.waiting_for_person, "warn", "chats"),
    tile("Unanswered", health.unanswered, "warn", "chats", health.unanswered_is_exact),
    tile("Stranded", health.stranded, "bad", "chats in an outage"),
    tile("Dead", health.dead, "bad", letters ? `events, ${letters}` : "events"),
    tile("Pending", health.pending, "plain", oldest ? `events, the oldest ${span(oldest)}` : "events"),
    tile("Done", health.done, "plain", "events", health.done_is_exact),
  );
}

/** @param {Health} health */
function causes({ causes }) {
  const rows = causes.map(({ error, events }) =>
    h("li", { key: error }, h("bdi.error", {}, error), h("span.hint", {}, count(events, "event"))),
  );
  return rows.length > 0 && [h("h2", {}, "Errors"), h("ul.card.causes", {}, rows)];
}

export class HealthPane {
  #root;
  #about;
  #charts;

  /**
   * The status is read on every screen, for the top bar. The charts are read only on this one.
   * @param {HTMLElement} root
   * @param {About} about
   * @param {() => void} changed
   */
  constructor(root, about, changed) {
    this.#root = root;
    this.#about = about;
    this.#charts = new Feed(
      () => call("charts", {}),
      () => this.#draw(),
    );
    this.status = new Feed(
      () => call("health", {}),
      () => {
        this.#draw();
        changed();
      },
    );
    this.status.every(about.health_poll_seconds);
  }

  open() {
    if (this.status.value) this.status.refresh();
    this.#charts.every(this.#about.health_poll_seconds);
    this.#draw();
  }

  close() {
    this.#charts.every(null);
  }

  #draw() {
    const { value: health, error } = this.status;
    const charts = this.#charts;
    const refresh = () => Promise.all([this.status.refresh(), charts.refresh()]);
    render(
      this.#root,
      h(
        "div.sheet",
        { tabindex: -1, "data-keeps-focus": true },
        h("header", {}, h("h1", {}, "Health"), button("Check now", refresh)),
        trouble(error, refresh),
        // An old "All is well" must not stand while the status cannot be read.
        error === null && (health ? [verdict(health), tiles(health, this.#about.is_stack)] : loading()),
        error === null && health && causes(health),
        h("h2", {}, "Activity"),
        charts.error !== error && trouble(charts.error, refresh),
        charts.value ? chartsView(charts.value) : !charts.error && loading(),
      ),
    );
  }
}
