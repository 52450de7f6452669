// Something read from the server, and kept up to date while it is being looked at.

import { sentence } from "./api.js";

/** @template T */
export class Feed {
  /** @type {T | null} The last good value, which a failure leaves in place. */
  value = null;
  /** @type {string | null} */
  error = null;
  /** @type {number | null} */
  #seconds = null;
  #timer = 0;
  #reads = 0;
  #read;
  #changed;

  /**
   * @param {() => Promise<T>} read
   * @param {() => void} changed
   */
  constructor(read, changed) {
    this.#read = read;
    this.#changed = changed;
    document.addEventListener("visibilitychange", () => this.#tick());
  }

  /**
   * Reads now, and then so long after each answer. Null stops it.
   * @param {number | null} seconds
   */
  every(seconds) {
    if (seconds === this.#seconds) return;
    this.#seconds = seconds;
    this.#tick();
  }

  /** Stops, and forgets the value and any answer that is on its way. */
  reset() {
    this.every(null);
    this.#reads++;
    this.value = this.error = null;
  }

  /** Only the latest read counts, so a slow answer never replaces a newer one. */
  async refresh() {
    clearTimeout(this.#timer);
    const mine = ++this.#reads;
    const result = await this.#read().then(
      (value) => ({ value, error: null }),
      (error) => ({ value: this.value, error: sentence(error) }),
    );
    if (mine !== this.#reads) return;
    this.value = result.value;
    this.error = result.error;
    if (this.#seconds !== null) this.#timer = setTimeout(() => this.#tick(), this.#seconds * 1000);
    this.#changed();
  }

  #tick() {
    clearTimeout(this.#timer);
    if (this.#seconds !== null && !document.hidden) this.refresh();
  }
}
