// One turn of a conversation: what was said, how it ended, and what can be done about it.

import { h } from "./dom.js";
import { clock, count, exact, SPEAKERS } from "./format.js";
import { button, json, prose, tag } from "./parts.js";

/**
 * @import {Message, ReplyPart, Speaker, Turn} from "./api.js"
 * @import {Child} from "./dom.js"
 * @import {Tone} from "./parts.js"
 *
 * @typedef {object} Controls
 * @property {boolean} isTrial
 * @property {(turn: Turn) => unknown} retry
 * @property {(turn: Turn) => unknown} dismiss
 * @property {(turn: Turn) => unknown} erase
 * @property {(id: string) => unknown} readEvent
 * @property {Map<string, string>} events The raw events that have been read.
 *
 * @typedef {[label: string, tone: Tone, explanation?: string]} Verdict
 */

/** @type {Record<string, Verdict>} */
const OUTCOMES = {
  replied: ["Replied", "plain"],
  silent: ["Silent", "plain", "The agent chose to say nothing."],
  folded: ["Folded", "plain", "These messages went into the next turn."],
  dismissed: ["Dismissed", "plain", "An operator closed it."],
  unrecognized: ["Unrecognized", "bad", 'The agent\'s answer was no reply. It should send `{"reply": "…"}`.'],
  no_agent: ["No agent", "warn", "No agent was set. Set `AGENT_URL`, or `AgentUrl` on a stack."],
  paused: ["Paused", "warn", "The chat was paused, so the bot did not answer."],
  undelivered: ["Undelivered", "bad", "whasp reported that it could not deliver this."],
};

/**
 * @param {Turn} turn
 * @param {boolean} isTrial
 * @returns {Verdict}
 */
function verdict(turn, isTrial) {
  if (turn.status === "pending") {
    if (turn.stranded) return ["Waiting", "warn", "It waits behind a turn that an outage has stranded."];
    if (turn.error) return ["Retrying", "warn", "An attempt failed, and there will be another."];
    return [turn.by === "person" ? "Sending…" : "Waiting for the bot…", "info"];
  }
  if (isTrial && turn.error && turn.outcome !== "unrecognized") {
    return ["Failed", "bad", "A trial gets one attempt. Fix the cause, and write again."];
  }
  if (turn.status === "dead") {
    if (turn.stranded) return ["Stranded", "bad", "It comes back by itself when the outage is over."];
    if (turn.error?.startsWith("damaged")) return ["Damaged", "bad", "This event cannot be read."];
    return ["Dead", "bad", "It failed, and will not be tried again by itself."];
  }
  if (turn.by === "person" && !turn.error && turn.outcome !== "dismissed") return ["Sent", "plain"];
  return OUTCOMES[turn.outcome ?? ""] ?? [turn.outcome ?? "Done", "plain"];
}

/**
 * @param {Speaker} by
 * @param {{text: string | null, at: string | null}} said
 * @param {string | false} caveat Why the customer may not have it.
 * @param {Child[]} extras
 */
function bubble(by, { text, at }, caveat, ...extras) {
  return h(
    `div.bubble.${by}${caveat ? ".unsent" : ""}`,
    {},
    h(by === "customer" ? "span.unseen" : "span.speaker", {}, SPEAKERS[by]),
    text && h("p.text", { dir: "auto" }, text),
    ...extras,
    h(
      "p.meta",
      {},
      caveat && h("strong", {}, caveat),
      at && h("time", { datetime: at, title: exact(at) }, clock(at)),
    ),
  );
}

/**
 * @param {string} label
 * @param {unknown} value
 */
function attachment(label, value) {
  return value !== null && h("div.attachment", {}, h("span.speaker", {}, label), json(value));
}

/**
 * @param {Turn} turn
 * @param {Message} message
 */
function messageView(turn, message) {
  const isBlank = !message.text && message.media === null;
  return bubble(
    turn.by,
    message,
    message.failed && "Not delivered",
    attachment("Media", message.media),
    isBlank && h("p.hint", {}, "No text. The raw event is under Details."),
  );
}

/**
 * @param {Turn} turn
 * @param {ReplyPart} part
 */
function replyView(turn, part) {
  const unsent = turn.status === "pending" ? "Not sent yet" : "Not sent";
  /** @type {Record<ReplyPart["delivery"], string | false>} */
  const caveats = {
    sent: false,
    unsent: turn.outcome === "paused" ? "Held back" : unsent,
    unconfirmed: "May have been sent",
    failed: "Not delivered",
  };
  return bubble(
    turn.by === "person" ? "person" : "bot",
    part,
    caveats[part.delivery],
    attachment("Message object", part.object),
    part.error !== turn.error && part.error && h("p.error", { dir: "auto" }, part.error),
  );
}

/**
 * @param {string} id
 * @param {string} label
 * @param {Controls} controls
 */
function rawEvent(id, label, controls) {
  const ontoggle = (/** @type {{target: HTMLDetailsElement}} */ { target }) =>
    target.open && controls.readEvent(id);
  return h(
    "details.raw",
    { key: id, ontoggle },
    h("summary", {}, `${label} `, h("code", {}, h("bdi", {}, id))),
    h("pre", { dir: "ltr" }, controls.events.get(id) ?? "Loading…"),
  );
}

/**
 * @param {Turn} turn
 * @param {Controls} controls
 */
function record(turn, controls) {
  const attempts = turn.attempts.map(({ at, error }) =>
    h(
      "li",
      {},
      h("time", { datetime: at }, exact(at)),
      h(error ? "bdi.error" : "span", {}, error ?? "No error"),
    ),
  );
  const own = turn.events.filter((id) => !turn.folded_in.includes(id));
  return h(
    "div.record",
    {},
    attempts.length > 0 && [h("h3", {}, count(attempts.length, "attempt")), h("ol.attempts", {}, attempts)],
    turn.folded_in.map((id) => rawEvent(id, "Folded in", controls)),
    (own.length ? own : [turn.id]).map((id) => rawEvent(id, "Raw event", controls)),
    button("Erase turn", () => controls.erase(turn), { look: "danger" }),
  );
}

/**
 * @param {Turn} turn
 * @param {Controls} controls
 */
function remedies(turn, controls) {
  if (controls.isTrial || !(turn.retry || turn.can_dismiss)) return null;
  const label = turn.retry === "afresh" ? "Ask the bot again" : "Retry";
  return h(
    "div.actions",
    {},
    turn.retry && button(label, () => controls.retry(turn)),
    turn.can_dismiss && button("Dismiss", () => controls.dismiss(turn)),
  );
}

/**
 * @param {Turn} turn
 * @param {Controls} controls
 */
export function turnView(turn, controls) {
  const [label, tone, explanation] = verdict(turn, controls.isTrial);
  const isOpen = turn.unanswered || turn.status !== "done" || (controls.isTrial && tone !== "plain");
  const waits = turn.handoff && turn.unanswered && tone === "plain";
  const advice = waits ? "The bot handed this to a person. Answer below, or dismiss it." : explanation;
  const actions = remedies(turn, controls);
  const isBurst = turn.by === "customer" && turn.messages.length > 1;
  const facts = [
    isBurst && `${turn.messages.length} messages, one turn`,
    turn.attempts.length > 1 && count(turn.attempts.length, "attempt"),
  ];
  return h(
    `article.turn.by-${turn.by}`,
    { key: turn.id },
    h(
      isBurst ? "div.messages.burst" : "div.messages",
      {},
      turn.messages.map((message) => messageView(turn, message)),
    ),
    turn.reply.map((part) => replyView(turn, part)),
    ((isOpen && advice) || actions) &&
      h(
        `div.note.${waits ? "warn" : tone}`,
        {},
        h(
          "div",
          {},
          advice && h("p", {}, prose(advice)),
          turn.error && h("p.error", { dir: "auto" }, turn.error),
        ),
        actions,
      ),
    h(
      "details.outcome",
      {},
      h(
        "summary",
        { title: explanation },
        tag(label, isOpen ? tone : "plain"),
        turn.handoff && tag("Handed off", turn.unanswered ? "warn" : "plain"),
        facts.map((fact) => fact && h("span", {}, fact)),
        h("span.more", {}, "Details"),
      ),
      record(turn, controls),
    ),
  );
}
