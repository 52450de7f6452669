// The console's server, and the shape of what it answers. Times are RFC 3339.

/**
 * @typedef {object} About
 * @property {string} target
 * @property {boolean} is_stack
 * @property {number} poll_seconds
 * @property {number} health_poll_seconds
 * @property {number} pause_seconds
 * @property {boolean} serving
 *
 * @typedef {"customer" | "bot" | "person"} Speaker
 *
 * @typedef {object} Summary
 * @property {string} chat
 * @property {{by: Speaker, text: string, at: string} | null} last
 * @property {boolean} needs_person
 * @property {boolean} unanswered
 * @property {string | null} paused_until
 * @property {boolean} stranded
 *
 * @typedef {{text: string | null, at: string, media: unknown, failed: boolean}} Message
 *
 * @typedef {object} ReplyPart
 * @property {string | null} text
 * @property {unknown} object
 * @property {"sent" | "unsent" | "unconfirmed" | "failed"} delivery
 * @property {string | null} at
 * @property {string | null} error
 *
 * @typedef {object} Turn
 * @property {string} id
 * @property {"customer" | "person"} by
 * @property {"pending" | "done" | "dead"} status
 * @property {string | null} outcome
 * @property {boolean} handoff
 * @property {boolean} unanswered
 * @property {boolean} stranded
 * @property {string | null} error
 * @property {string[]} events
 * @property {string[]} folded_in
 * @property {Message[]} messages
 * @property {ReplyPart[]} reply
 * @property {{at: string, error: string | null}[]} attempts
 * @property {"resend" | "afresh" | null} retry
 * @property {boolean} can_dismiss
 *
 * @typedef {object} Chat
 * @property {string} chat
 * @property {boolean} is_trial
 * @property {{until: string, cause: "handoff" | "operator" | "loop" | "sent"} | null} paused
 * @property {string | null} stranded_since
 * @property {unknown} state
 * @property {Turn[]} turns
 * @property {unknown} more
 *
 * @typedef {object} Health
 * @property {boolean} ok
 * @property {number} pending
 * @property {number} done
 * @property {boolean} done_is_exact
 * @property {number} dead
 * @property {number} unanswered
 * @property {boolean} unanswered_is_exact
 * @property {number} waiting_for_person
 * @property {number} stranded
 * @property {number | null} oldest_pending_seconds
 * @property {number | null} dead_letters
 * @property {{error: string, events: number}[]} causes
 * @property {string[]} problems
 *
 * @typedef {object} Bucket
 * @property {string} at
 * @property {number} received
 * @property {number} replied
 * @property {number} failed_attempts
 * @property {number} dead
 * @property {number | null} median_ms
 * @property {number | null} slowest_ms
 *
 * @typedef {{events: number, is_whole: boolean, step_seconds: number, buckets: Bucket[]}} Charts
 *
 * @typedef {object} Calls What each call takes, and what it gives.
 * @property {[{}, About]} about
 * @property {[{before?: unknown, find?: string}, {chats: Summary[], more: unknown}]} chats
 * @property {[{chat: string, before?: unknown}, Chat]} chat
 * @property {[{id: string}, {raw: string}]} event
 * @property {[{chat: string, for?: string}, {}]} pause
 * @property {[{chat: string}, {}]} resume
 * @property {[{chat: string, text: string, key: string}, {}]} say
 * @property {[{id: string, afresh: boolean}, {}]} retry
 * @property {[{id: string}, {}]} dismiss
 * @property {[{chat: string} | {id: string}, {}]} erase
 * @property {[{chat: string | null, text: string, key: string}, {chat: string}]} try
 * @property {[{}, Health]} health
 * @property {[{}, Charts]} charts
 */

const RESTART = "Run `whasp-inbox console` again, and open the link that it prints.";
export const STOPPED = `The console has stopped. ${RESTART}`;
const EXPIRED =
  "This link has expired. Open the one that `whasp-inbox console` printed when it last started.";

/** Whether the latest call was answered at all. It fires `change`. */
export const connection = Object.assign(new EventTarget(), { isUp: true });

/** @param {boolean} isUp */
function noteConnection(isUp) {
  if (connection.isUp === isUp) return;
  connection.isUp = isUp;
  connection.dispatchEvent(new Event("change"));
}

/**
 * Throws an error whose message is a sentence to show.
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Calls[Name][0]} body
 * @returns {Promise<Calls[Name][1]>}
 */
export async function call(name, body) {
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => null);
  noteConnection(response !== null);
  if (!response) throw new Error(STOPPED);
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (answer?.error) throw new Error(punctuate(answer.error));
  throw new Error(response.status === 403 ? EXPIRED : `The console answered ${response.status}. ${RESTART}`);
}

/**
 * The server words things as the commands do, with no capital and no full stop.
 * @param {string} text
 */
export function punctuate(text) {
  const capitalized = text.replace(/^(?!whasp)[a-z]/, (letter) => letter.toUpperCase());
  return /[.!?]$/.test(text) ? capitalized : `${capitalized}.`;
}

/**
 * Reads up to `count` pages, from the newest. An update reads them all again, so none goes stale.
 * @template {{more: unknown}} Page
 * @param {number} count
 * @param {(before: unknown) => Promise<Page>} read
 */
export async function pages(count, read) {
  const found = [await read(undefined)];
  while (found.length < count) {
    const { more } = found[found.length - 1];
    if (more === null) break;
    found.push(await read(more));
  }
  return { found, hasMore: found[found.length - 1].more !== null };
}

/** @param {unknown} error */
export function sentence(error) {
  return error instanceof Error ? error.message : String(error);
}
