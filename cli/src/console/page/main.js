// The frame of the page: the top bar, the banner, and which screen is open.

import { call, connection, STOPPED } from "./api.js";
import { ChatPane } from "./chat.js";
import { byId, h, render } from "./dom.js";
import { Feed } from "./feed.js";
import { HealthPane } from "./health.js";
import { ChatList } from "./list.js";
import { prose } from "./parts.js";
import { link, route } from "./route.js";
import { TrialPane } from "./trial.js";

/**
 * @import {About} from "./api.js"
 * @import {Child} from "./dom.js"
 * @import {Screen} from "./route.js"
 */

const NOT_SERVING =
  "Nothing is sent or answered, since `serve` is not running on this file. Start `whasp-inbox serve`.";
const RECONNECT_SECONDS = 2;

/** @type {{list: ChatList, chat: ChatPane, health: HealthPane, trial: TrialPane} | null} */
let panes = null;
/** @type {string | null} */
let openChat = null;

const about = new Feed(
  () => call("about", {}),
  () => {
    if (about.value && !panes) start(about.value);
    drawFrame();
  },
);

/** @param {About} settings */
function start(settings) {
  const list = new ChatList(byId("list"), settings);
  const health = new HealthPane(byId("health"), settings, drawFrame);
  const chat = new ChatPane(byId("chat"), settings, () => {
    list.refresh();
    health.status.refresh();
  });
  panes = { list, chat, health, trial: new TrialPane(byId("trial"), settings) };
  // Only whether `serve` runs can change, and a stack has none.
  about.every(settings.is_stack ? null : settings.poll_seconds);
  navigate();
}

function navigate() {
  if (!panes) return;
  const { screen, chat } = route();
  const closed = openChat;
  openChat = screen === "chats" ? chat : null;
  byId("chats").hidden = screen !== "chats";
  byId("health").hidden = screen !== "health";
  byId("trial").hidden = screen !== "try";
  byId("chats").classList.toggle("reading", openChat !== null);

  panes.chat.open(openChat);
  if (screen === "chats") panes.list.open(chat);
  else panes.list.close();
  if (screen === "health") panes.health.open();
  else panes.health.close();
  if (screen === "try") panes.trial.open(chat);
  else panes.trial.close();

  if (openChat !== null) panes.chat.focus();
  else if (screen === "chats" && closed !== null) panes.list.focusRow(closed);
  drawFrame();
}

/**
 * @param {Screen} screen
 * @param {string} label
 * @param {Child} badge
 */
function tab(screen, label, badge) {
  const href = link(screen, screen === "try" ? panes?.trial.chat : null);
  return h("a", { href, "aria-current": route().screen === screen && "page" }, label, badge);
}

function drawFrame() {
  const { value: health, error } = panes?.health.status ?? {};
  const waiting = health?.waiting_for_person ?? 0;
  const isAmiss = Boolean(error) || health?.ok === false;
  document.title = waiting ? `(${waiting}) whasp-inbox` : "whasp-inbox";
  render(
    byId("top"),
    h("span.brand", {}, h("img", { src: "icon.svg", alt: "" }), h("span", {}, "whasp-inbox")),
    h(
      "nav",
      { "aria-label": "Console" },
      tab(
        "chats",
        "Chats",
        waiting > 0 && h("span.count", {}, `${waiting}`, h("span.unseen", {}, " waiting")),
      ),
      tab("health", "Health", isAmiss && h("span.dot", {}, h("span.unseen", {}, " needs attention"))),
      tab("try", "Try your bot", null),
    ),
    about.value && h("span.target", { title: about.value.target }, h("bdi", {}, about.value.target)),
  );
  const failure = connection.isUp ? about.error !== STOPPED && about.error : STOPPED;
  const warning = about.value?.serving === false && NOT_SERVING;
  const notice = failure || warning;
  render(byId("banner"), notice && h(`div.bar.${failure ? "bad" : "warn"}`, {}, h("p", {}, prose(notice))));
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { target, key } = event;
  if (!panes || !(target instanceof Element) || target.closest("dialog, input, select")) return;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "Escape" && openChat !== null) location.assign(link("chats"));
  if (key === "/" && !target.closest("textarea")) {
    event.preventDefault();
    if (!byId("list").checkVisibility()) {
      history.pushState(null, "", link("chats"));
      navigate();
    }
    panes.list.focusSearch();
  }
}

addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
connection.addEventListener("change", drawFrame);
drawFrame();
about.every(RECONNECT_SECONDS);
