// What the page tells and asks the user, outside any one view.

import { byId, h, render } from "./dom.js";

/** @import {Child} from "./dom.js" */

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  render(byId("toast"), h("p", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(byId("toast")), 4000);
}

/**
 * For screen readers only.
 * @param {string} text
 */
export function announce(text) {
  byId("spoken").textContent = text;
}

/**
 * @param {string} title
 * @param {Child[]} text
 * @returns {Promise<boolean>}
 */
export function confirmErasing(title, ...text) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  // The dialog can open under the pointer, between the two clicks of a double click.
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (event.detail > 1) event.preventDefault();
  };
  render(
    dialog,
    h(
      "form",
      { method: "dialog", onclick },
      h("h2", { id: "confirm-title" }, title),
      h("p", { id: "confirm-text" }, ...text, " This cannot be undone."),
      h(
        "div.actions",
        {},
        h("button", { value: "", autofocus: true }, "Cancel"),
        h("button.primary.danger", { value: "erase" }, "Erase"),
      ),
    ),
  );
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "erase");
  });
}
