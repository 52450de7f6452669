// A customer's chat, which a person can take over, answer and erase.

import { call } from "./api.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { h, render } from "./dom.js";
import { span } from "./format.js";
import { confirmErasing } from "./notices.js";
import { button, empty } from "./parts.js";
import { link } from "./route.js";

/** @import {About} from "./api.js" */

const PAUSE_SECONDS = [900, 3600, 7200, 28_800, 86_400, 604_800];

export class ChatPane {
  #root;
  #about;
  #conversation;
  #composer;
  #pauseSeconds;

  /**
   * @param {HTMLElement} root
   * @param {About} about
   * @param {() => void} acted
   */
  constructor(root, about, acted) {
    this.#root = root;
    this.#about = about;
    this.#pauseSeconds = about.pause_seconds;
    this.#conversation = new Conversation(root, () => this.#draw(), acted);
    this.#composer = new Composer(
      "Your answer",
      async (chat, text, key) => {
        await call("say", { chat: chat ?? "", text, key });
        this.#conversation.showLatest();
      },
      () => this.#draw(),
    );
  }

  /** @param {string | null} chat */
  open(chat) {
    this.#conversation.open(chat, this.#about.poll_seconds);
    this.#composer.open(chat);
    this.#draw();
  }

  focus() {
    this.#root.querySelector("h1")?.focus();
  }

  /** @param {string} chat */
  async #takeOver(chat) {
    const pause = () => call("pause", { chat, for: `${this.#pauseSeconds}s` });
    if (await this.#conversation.act(pause, "The chat is yours.")) this.#composer.focus();
  }

  /** @param {string} chat */
  async #erase(chat) {
    const what = [
      "Every message and reply of ",
      h("bdi", {}, chat),
      " will be erased, with the agent's state.",
    ];
    if (!(await confirmErasing("Erase this chat?", what))) return;
    const isErased = await this.#conversation.act(() => call("erase", { chat }), "Erased.");
    if (isErased && this.#conversation.chat === chat) location.replace(link("chats"));
  }

  #pauseLength() {
    const choices = [...new Set([...PAUSE_SECONDS, this.#about.pause_seconds])].sort((a, b) => a - b);
    const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) => {
      this.#pauseSeconds = Number(target.value);
    };
    return h(
      "select",
      { "aria-label": "How long to take over for", onchange },
      choices.map((value) =>
        h("option", { value, selected: value === this.#pauseSeconds }, `for ${span(value)}`),
      ),
    );
  }

  #draw() {
    const { chat, feed } = this.#conversation;
    if (chat === null) {
      const keys = [
        "Press ",
        h("kbd", {}, "/"),
        " to find one, and ",
        h("kbd", {}, "↓"),
        " to go down the list.",
      ];
      render(
        this.#root,
        empty("Choose a chat", h("p", {}, "Those that need a person come first."), h("p", {}, keys)),
      );
      return;
    }
    const isBots = feed.value?.paused === null;
    this.#conversation.draw({
      header: h(
        "header",
        {},
        h("a.back", { href: link("chats"), "aria-label": "All chats" }, "‹"),
        h("h1", { tabindex: -1 }, h("bdi", {}, chat)),
        h("button.skip", { type: "button", onclick: () => this.#composer.focus() }, "Skip to your answer"),
        h(
          "div.actions",
          {},
          isBots && [
            button("Take over", () => this.#takeOver(chat), { look: "primary" }),
            this.#pauseLength(),
          ],
          button("Erase chat", () => this.#erase(chat), { look: "quiet" }),
        ),
      ),
      whenEmpty: empty(
        "No messages in this chat",
        h("p", {}, "They may have expired or been erased. Check the number before you write to it."),
      ),
      footer: this.#composer.view(
        isBots ? "The bot still answers here. Take over to keep it quiet." : "This goes to the customer.",
      ),
    });
  }
}
