// Times, spans and counts in words. Times are in the browser's zone.

/** @param {Intl.DateTimeFormatOptions} options */
function formatter(options) {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (/** @type {string} */ time) => format.format(new Date(time));
}

export const clock = formatter({ timeStyle: "short" });
export const exact = formatter({ dateStyle: "medium", timeStyle: "medium" });
const shortDate = formatter({ month: "short", day: "numeric" });
const fullDate = formatter({ dateStyle: "full" });

/** @param {string} time */
function daysAgo(time) {
  const midnight = (/** @type {Date} */ date) => date.setHours(0, 0, 0, 0);
  return Math.round((midnight(new Date()) - midnight(new Date(time))) / 86_400_000);
}

/** @param {string} time */
export function day(time) {
  return ["Today", "Yesterday"][daysAgo(time)] ?? fullDate(time);
}

/** @param {string} time */
export function brief(time) {
  return daysAgo(time) === 0 ? clock(time) : shortDate(time);
}

/** @param {string} time */
export function moment(time) {
  return daysAgo(time) === 0 ? clock(time) : `${shortDate(time)}, ${clock(time)}`;
}

/** @param {number} seconds */
export function span(seconds) {
  const round = (/** @type {number} */ value) => Number(value.toFixed(value < 10 ? 1 : 0));
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${round(seconds)} s`;
  if (seconds < 3600) return `${round(seconds / 60)} min`;
  if (seconds < 2 * 86_400) return `${round(seconds / 3600)} h`;
  return `${round(seconds / 86_400)} days`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

export const SPEAKERS = { customer: "Customer", bot: "Bot", person: "Person" };
