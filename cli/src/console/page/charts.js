// Traffic, failures and time to reply, as bars and as a table.

import { h } from "./dom.js";
import { count, moment, span } from "./format.js";
import { empty } from "./parts.js";

/**
 * @import {Bucket, Charts} from "./api.js"
 * @typedef {{name: string, field: Exclude<keyof Bucket, "at">}} Series
 * @typedef {{title: string, none: string, show: (value: number) => string, series: Series[]}} Chart
 */

const plain = (/** @type {number} */ value) => value.toLocaleString();

/** @type {Chart[]} The second series of each is drawn in front of the first. */
const CHARTS = [
  {
    title: "Traffic",
    none: "No messages",
    show: plain,
    series: [
      { name: "Received", field: "received" },
      { name: "Replied", field: "replied" },
    ],
  },
  {
    title: "Failures",
    none: "No failures",
    show: plain,
    series: [
      { name: "Failed attempts", field: "failed_attempts" },
      { name: "Dead", field: "dead" },
    ],
  },
  {
    title: "Time to reply",
    none: "No replies",
    show: (ms) => (ms ? span(ms / 1000) : "0"),
    series: [
      { name: "Slowest", field: "slowest_ms" },
      { name: "Median", field: "median_ms" },
    ],
  },
];

/**
 * A round number, no less than `value`, whose half is whole.
 * @param {number} value
 */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return unit * ([2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/**
 * @param {Chart} chart
 * @param {Bucket} bucket
 */
function readings({ series, show }, bucket) {
  return series.map(({ name, field }) => ({
    name,
    text: bucket[field] === null ? "–" : show(bucket[field]),
  }));
}

/**
 * @param {Chart} chart
 * @param {Bucket[]} buckets
 */
function figure(chart, buckets) {
  const { title, series, show, none } = chart;
  const peak = Math.max(...buckets.flatMap((bucket) => series.map(({ field }) => bucket[field] ?? 0)));
  const top = ceiling(peak);
  const columns = buckets.map((bucket, x) =>
    h(
      "g",
      {},
      h(
        "title",
        {},
        moment(bucket.at),
        ...readings(chart, bucket).map(({ name, text }) => `\n${name}: ${text}`),
      ),
      h("rect.column", { x, width: 1, height: 100 }),
      series.map(({ field }, layer) => {
        const value = bucket[field] ?? 0;
        const height = value && Math.max(1.5, (100 * value) / top);
        const inset = layer ? 0.26 : 0.1;
        return h(`rect.${field}`, { x: x + inset, width: 1 - 2 * inset, y: 100 - height, height });
      }),
    ),
  );
  const label = `${title}. ${peak ? `The peak is ${show(peak)}` : none}. The table below has every figure.`;
  return h(
    "figure.card",
    {},
    h(
      "figcaption",
      {},
      h("h3", {}, title),
      series.map(({ name, field }) => h(`span.legend.${field}`, {}, name)),
    ),
    h(
      "div.scale",
      { "aria-hidden": true },
      [top, top / 2, 0].map((value) => h("span", {}, (peak > 0 || value === 0) && show(value))),
    ),
    h(
      "div.plot",
      {},
      h(
        "svg",
        {
          viewBox: `0 0 ${buckets.length} 100`,
          preserveAspectRatio: "none",
          role: "img",
          "aria-label": label,
        },
        columns,
      ),
      peak === 0 && h("p", {}, none),
    ),
    h("div.times", { "aria-hidden": true }, h("span", {}, moment(buckets[0].at)), h("span", {}, "now")),
  );
}

/** @param {Bucket[]} buckets */
function table(buckets) {
  const names = ["From", ...CHARTS.flatMap(({ series }) => series.map(({ name }) => name))];
  const heads = names.map((name) => h("th", { scope: "col" }, name));
  const rows = buckets.toReversed().map((bucket) =>
    h(
      "tr",
      { key: bucket.at },
      h("th", { scope: "row" }, moment(bucket.at)),
      CHARTS.flatMap((chart) => readings(chart, bucket)).map(({ text }) => h("td", {}, text)),
    ),
  );
  return h(
    "details",
    {},
    h("summary", {}, "The same figures as a table"),
    h(
      "div.card.table",
      { tabindex: 0, role: "region", "aria-label": "Figures" },
      h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows)),
    ),
  );
}

/** @param {Charts} charts */
export function chartsView({ events, is_whole, step_seconds, buckets }) {
  if (events === 0 || buckets.length === 0) {
    return [empty("Nothing to chart yet", h("p", {}, "The charts fill in as customers write."))];
  }
  const source = is_whole
    ? "They have every event of that time"
    : `They have only the latest ${count(events, "event")}, which cover less than 24 hours`;
  return [
    h(
      "div.charts",
      {},
      CHARTS.map((chart) => figure(chart, buckets)),
    ),
    h(
      "p.hint",
      {},
      `The charts run from ${moment(buckets[0].at)} to now, ${span(step_seconds)} to a bar. ${source}.`,
    ),
    table(buckets),
  ];
}
