// Try your bot: the user writes as a customer, and nothing reaches whasp.

import { call } from "./api.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { h } from "./dom.js";
import { button, empty, prose } from "./parts.js";
import { link, route } from "./route.js";

/** @import {About} from "./api.js" */

export class TrialPane {
  #about;
  #conversation;
  #composer;

  /**
   * @param {HTMLElement} root
   * @param {About} about
   */
  constructor(root, about) {
    this.#about = about;
    const draw = () => this.#draw();
    this.#conversation = new Conversation(root, draw, () => {});
    this.#composer = new Composer("Write as a customer", (...message) => this.#send(...message), draw);
  }

  get chat() {
    return this.#conversation.chat;
  }

  /** @param {string | null} chat */
  open(chat) {
    this.#conversation.open(chat, this.#about.poll_seconds);
    this.#draw();
    this.#composer.focus();
  }

  close() {
    this.#conversation.feed.every(null);
  }

  /**
   * There is one draft for all trials, so what is typed while the first message is sent is kept.
   * @param {unknown} _
   * @param {string} text
   * @param {string} key
   */
  async #send(_, text, key) {
    const { chat } = await call("try", { chat: this.chat, text, key });
    if (chat === this.chat) this.#conversation.showLatest();
    else if (route().screen === "try") {
      this.open(chat);
      location.replace(link("try", chat));
    }
  }

  #draw() {
    const startOver = () => location.assign(link("try"));
    const caution = "Its requests have `dry_run` set. An agent that books or charges must check for that.";
    this.#conversation.draw({
      header: h(
        "header",
        {},
        h("h1", {}, "Try your bot"),
        this.chat !== null && button("Start over", startOver),
      ),
      whenEmpty: empty(
        "Write as a customer would",
        h("p", {}, "Your real agent answers, with this chat's history and state."),
        h("p", {}, prose(caution)),
      ),
      footer: this.#composer.view("Nothing here reaches whasp or a customer."),
    });
  }
}
