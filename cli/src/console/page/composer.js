// The box that a message is written in. It keeps a draft for each chat, in memory only.

import { sentence } from "./api.js";
import { h } from "./dom.js";
import { prose } from "./parts.js";

/** @typedef {{text: string, key: string, isSending: boolean, error: string | null}} Draft */

/** The server sends once for each key, so a message keeps its key until it is sent or edited. */
function newKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export class Composer {
  /** @type {Map<string | null, Draft>} */
  #drafts = new Map();
  /** @type {string | null} */
  #chat = null;
  #box = document.createElement("textarea");
  #send;
  #changed;

  /**
   * @param {string} label
   * @param {(chat: string | null, text: string, key: string) => Promise<void>} send
   * @param {() => void} changed
   */
  constructor(label, send, changed) {
    this.#send = send;
    this.#changed = changed;
    Object.assign(this.#box, { rows: 1, dir: "auto", ariaLabel: label, placeholder: `${label}…` });
    this.#box.oninput = () => Object.assign(this.#draft, { text: this.#box.value, key: newKey() });
    this.#box.onkeydown = (event) => {
      // A touch keyboard has no Shift+Enter, so there Enter is left to start a line.
      const isTouch = matchMedia("(pointer: coarse)").matches;
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch) return;
      event.preventDefault();
      this.#submit();
    };
  }

  get #draft() {
    const draft = this.#drafts.get(this.#chat) ?? { text: "", key: newKey(), isSending: false, error: null };
    this.#drafts.set(this.#chat, draft);
    return draft;
  }

  /** @param {string | null} chat */
  open(chat) {
    this.#chat = chat;
    this.#showDraft();
  }

  focus() {
    this.#box.focus();
  }

  #showDraft() {
    if (this.#box.value !== this.#draft.text) this.#box.value = this.#draft.text;
  }

  async #submit() {
    const draft = this.#draft;
    const { text, key } = draft;
    this.focus();
    if (draft.isSending || !text.trim()) return;
    Object.assign(draft, { isSending: true, error: null });
    this.#changed();
    try {
      await this.#send(this.#chat, text.trim(), key);
      // What was typed meanwhile is the start of the next message.
      if (draft.text.startsWith(text)) draft.text = draft.text.slice(text.length);
      draft.key = newKey();
      this.#showDraft();
    } catch (error) {
      draft.error = `${sentence(error)} Your text is kept, and sending it again cannot send it twice.`;
    }
    draft.isSending = false;
    this.#changed();
  }

  /** @param {string} hint */
  view(hint) {
    const { isSending, error } = this.#draft;
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      this.#submit();
    };
    return h(
      "form.composer",
      { onsubmit },
      error && h("p.note.bad", { role: "alert" }, prose(error)),
      h("div.row", {}, this.#box, h("button.primary", { "aria-disabled": isSending }, "Send")),
      h("p.hint", {}, h("span", {}, hint), h("span.keys", {}, "Enter sends · Shift+Enter for a new line")),
    );
  }
}
