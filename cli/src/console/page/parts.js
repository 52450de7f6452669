// Small views that every screen uses.

import { STOPPED } from "./api.js";
import { h } from "./dom.js";

/** @import {Child, Props} from "./dom.js" */
/** @typedef {"plain" | "good" | "warn" | "bad" | "info"} Tone */

/**
 * It ignores the second click of a double click, which could land on whatever the first one drew.
 * @param {string} label
 * @param {() => unknown} act
 * @param {Props & {look?: "primary" | "quiet" | "danger"}} props
 */
export function button(label, act, { look, ...props } = {}) {
  const onclick = (/** @type {MouseEvent} */ event) => event.detail > 1 || act();
  return h(look ? `button.${look}` : "button", { type: "button", onclick, ...props }, label);
}

/**
 * @param {string} label
 * @param {Tone} tone
 */
export function tag(label, tone) {
  return h(`span.tag.${tone}`, { key: label }, label);
}

/**
 * A sentence in which backticks mark commands.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}

/** @param {unknown} value */
export function json(value) {
  return h("pre", { dir: "ltr" }, JSON.stringify(value, null, 2));
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return h("div.empty", { key: "empty" }, h("h2", {}, title), ...advice);
}

export function loading() {
  return h("p.empty.loading", { key: "loading" }, "Loading…");
}

/**
 * Why a view could not be read. A console that has stopped is left to the banner.
 * @param {string | null} error
 * @param {() => unknown} again
 */
export function trouble(error, again) {
  if (error === null || error === STOPPED) return null;
  return h("div.bar.bad", { role: "alert" }, h("p", {}, prose(error)), button("Try again", again));
}
