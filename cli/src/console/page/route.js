// The hash says what is open: `#/chats`, `#/chats/ID`, `#/health`, `#/try` or `#/try/ID`.

/** @typedef {"chats" | "health" | "try"} Screen */

/**
 * @param {Screen} screen
 * @param {string | null} chat
 */
export function link(screen, chat = null) {
  return chat === null ? `#/${screen}` : `#/${screen}/${encodeURIComponent(chat)}`;
}

/** @returns {{screen: Screen, chat: string | null}} */
export function route() {
  const [, name, chat] = location.hash.split("/");
  const screen = name === "health" || name === "try" ? name : "chats";
  try {
    return { screen, chat: chat ? decodeURIComponent(chat) : null };
  } catch {
    return { screen, chat: null };
  }
}
