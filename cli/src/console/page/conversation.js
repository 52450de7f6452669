// What a real chat and a trial share: reading the turns, scrolling, and acting on the chat.

import { call, pages, sentence } from "./api.js";
import { h, render } from "./dom.js";
import { Feed } from "./feed.js";
import { day, moment, SPEAKERS } from "./format.js";
import { announce, confirmErasing, toast } from "./notices.js";
import { button, json, loading, prose, trouble } from "./parts.js";
import { turnView } from "./turn.js";

/**
 * @import {Turn} from "./api.js"
 * @import {Child, View} from "./dom.js"
 * @import {Controls} from "./turn.js"
 */

const PAUSE_CAUSES = {
  handoff: "The bot handed this chat to a person.",
  operator: "A person has taken over.",
  loop: "This chat looked like a loop.",
  sent: "Someone wrote to the customer from elsewhere.",
};

/** @param {Turn} turn */
function sayings(turn) {
  const replier = turn.by === "person" ? SPEAKERS.person : SPEAKERS.bot;
  return [
    ...turn.messages.map(({ text }) => `${SPEAKERS[turn.by]}: ${text ?? ""}`),
    ...turn.reply.map(({ text }) => `${replier}: ${text ?? ""}`),
  ];
}

export class Conversation {
  /** @type {string | null} */
  chat = null;
  #depth = 1;
  /** @type {Map<string, string>} */
  #events = new Map();
  /** @type {string | null} Why the last action failed. */
  #refusal = null;
  /** @type {string | null} */
  #lastSaid = null;
  #isActing = false;
  #root;
  #changed;
  #acted;

  /**
   * @param {HTMLElement} root
   * @param {() => void} changed Must lead to `draw`.
   * @param {() => void} acted
   */
  constructor(root, changed, acted) {
    this.#root = root;
    this.#changed = changed;
    this.#acted = acted;
    this.feed = new Feed(() => this.#read(), changed);
  }

  /**
   * @param {string | null} chat
   * @param {number} seconds
   */
  open(chat, seconds) {
    if (chat !== this.chat) {
      this.feed.reset();
      this.#events.clear();
      this.chat = chat;
      this.#depth = 1;
      this.#refusal = this.#lastSaid = null;
    }
    this.feed.every(chat === null ? null : seconds);
  }

  async #read() {
    const chat = this.chat ?? "";
    const { found, hasMore } = await pages(this.#depth, (before) => call("chat", { chat, before }));
    const turns = found.toReversed().flatMap((page) => page.turns);
    return { ...found[0], turns: [...new Map(turns.map((turn) => [turn.id, turn])).values()], hasMore };
  }

  /**
   * @param {() => Promise<unknown>} action
   * @param {string} done
   */
  async act(action, done) {
    if (this.#isActing) return false;
    this.#isActing = true;
    const { chat } = this;
    const refusal = await action().then(() => null, sentence);
    if (chat === this.chat) {
      this.#refusal = refusal;
      await this.feed.refresh();
    }
    if (refusal === null || chat !== this.chat) toast(refusal ?? done);
    this.#isActing = false;
    this.#acted();
    return refusal === null;
  }

  /** Shows the message that the user has just sent. */
  async showLatest() {
    if (this.chat === null) return;
    await this.feed.refresh();
    this.#scroller?.scrollTo({ top: this.#scroller.scrollHeight });
    this.#acted();
  }

  get #scroller() {
    return this.#root.querySelector(".transcript");
  }

  /** @returns {Controls} */
  #controls() {
    return {
      isTrial: this.feed.value?.is_trial ?? false,
      events: this.#events,
      retry: ({ id, retry }) =>
        this.act(() => call("retry", { id, afresh: retry === "afresh" }), "It will be tried again."),
      dismiss: ({ id }) => this.act(() => call("dismiss", { id }), "Dismissed."),
      erase: async ({ id }) => {
        const what = "Every message of this turn, and its reply, will be erased from the inbox.";
        if (await confirmErasing("Erase this turn?", what)) this.act(() => call("erase", { id }), "Erased.");
      },
      readEvent: async (id) => {
        this.#events.set(id, await call("event", { id }).then(({ raw }) => raw, sentence));
        this.#changed();
      },
    };
  }

  #bars() {
    const { paused, stranded_since, state = null, chat = "" } = this.feed.value ?? {};
    const resume = () => this.act(() => call("resume", { chat }), "The bot answers the next message.");
    const forget = () => {
      this.#refusal = null;
      this.#changed();
    };
    return [
      trouble(this.feed.error, () => this.feed.refresh()),
      this.#refusal &&
        h("div.bar.bad", { role: "alert" }, h("p", {}, prose(this.#refusal)), button("Close", forget)),
      paused &&
        h(
          "div.bar.info",
          {},
          h("p", {}, `${PAUSE_CAUSES[paused.cause]} The bot is quiet until ${moment(paused.until)}.`),
          button("Hand back", resume),
        ),
      stranded_since &&
        h(
          "div.bar.warn",
          {},
          h("p", {}, `Stranded by an outage since ${moment(stranded_since)}. It catches up by itself.`),
          h("a", { href: "#/health" }, "See why"),
        ),
      state !== null && h("details.state", {}, h("summary", {}, "The agent's state"), json(state)),
    ];
  }

  /** @param {Turn[]} turns */
  #turns(turns) {
    const controls = this.#controls();
    let latest = "";
    return turns.flatMap((turn) => {
      const at = turn.messages[0]?.at ?? turn.reply[0]?.at ?? turn.attempts[0]?.at;
      const view = turnView(turn, controls);
      if (!at || day(at) === latest) return [view];
      latest = day(at);
      return [h("h2.day", { key: turn.id }, latest), view];
    });
  }

  /** @param {View} whenEmpty */
  #transcript(whenEmpty) {
    const { value, error } = this.feed;
    const earlier = () => {
      this.#depth++;
      this.feed.refresh();
    };
    return h(
      "div.transcript",
      {
        key: `in ${this.chat}`,
        role: "region",
        "aria-label": "Messages",
        tabindex: 0,
        "data-keeps-focus": true,
      },
      value?.hasMore && button("Show earlier messages", earlier),
      value && this.#turns(value.turns),
      this.chat === null || value?.turns.length === 0 ? whenEmpty : !value && !error && loading(),
    );
  }

  /**
   * Follows the conversation if it was scrolled to its end, and otherwise keeps the reader's place.
   * @param {{header: Child, whenEmpty: View, footer: Child}} parts
   */
  draw({ header, whenEmpty, footer }) {
    const before = this.#scroller;
    const isAtEnd = !before || before.scrollHeight - before.scrollTop - before.clientHeight < 8;
    const edge = before?.getBoundingClientRect().top ?? 0;
    const anchor = [...(before?.querySelectorAll(".turn") ?? [])].find(
      (turn) => turn.getBoundingClientRect().bottom > edge,
    );
    const top = anchor?.getBoundingClientRect().top ?? 0;

    render(this.#root, header, this.#bars(), this.#transcript(whenEmpty), footer);

    const after = this.#scroller;
    if (after && (isAtEnd || after !== before)) after.scrollTop = after.scrollHeight;
    else if (after && anchor?.isConnected) {
      const moved = anchor.getBoundingClientRect().top - top;
      if (moved) after.scrollTop += moved;
    }
    this.#announceNews();
  }

  #announceNews() {
    if (!this.feed.value) return;
    const said = this.feed.value.turns.slice(-1).flatMap(sayings).at(-1) ?? "";
    if (this.#lastSaid !== null && said !== this.#lastSaid) announce(said);
    this.#lastSaid = said;
  }
}
