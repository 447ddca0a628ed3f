// The series of the recorder and of the history, joined by name. They are ranked and coloured once,
// so that a name has one colour everywhere.

const SERIES_COLOURS = 8;
const SURE_GROWERS = 4; // have a colour of their own, however small they are
const OTHER_COLOUR = "var(--other)";

/**
 * @typedef {"pool" | "stack" | "event" | "account" | "mapping" | "process"} Dimension
 * @typedef {Curve & {name: string, colour: string, trend?: Trend, stack?: Stack,
 *   growers?: Growers}} Series
 */

/** @type {(values: Values) => number} */
const highestOf = (values) => Math.max(0, ...values.map(Number));

/** @type {(curve: Curve) => Values} */
const upperBounds = ({ bytes, bounds }) => bounds.map((pair, i) => (pair ? pair[1] : bytes[i]));

/** @type {(values: Values) => number} the sum of all its rises and falls */
const movementOf = (values) => values.map(Number)
  .reduce((sum, bytes, i, all) => sum + (i ? Math.abs(bytes - all[i - 1]) : 0), 0);

/** @type {(series: {trend?: Trend}) => number} 0 unless it is growing */
const rateOf = ({ trend }) => (trend ? trend.bytes_per_second : 0);

/** @type {<T extends {trend?: Trend}>(list: T[]) => T[]} the fastest first */
const growersIn = (list) => list.filter(rateOf).sort((a, b) => rateOf(b) - rateOf(a));

/** @type {(dimension: Dimension, history: HistorySeries) => number | undefined} */
function lastBytesOf(dimension, { name, stack }) {
  const { tables } = recording.last;
  if (dimension === "mapping") return stack && stack.bytes;
  // A stack's bytes are an estimate, so the exact total limits them.
  if (dimension === "stack") {
    return stack && Math.min(stack.bytes, liveBytes(globalRow(recording.last)));
  }
  if (dimension === "process") {
    const process = tables.processes.rows.find((one) => processName(one) === name);
    return process && (process.in_total ? liveBytes(process) : 0);
  }
  const row = dimension === "pool" ?
    tables.memory_summary_by_pool.rows.find((one) => one.pool === name) :
    tables.memory_summary_global_by_event_name.rows.find((one) => one.event_name === name);
  return row && liveBytes(row);
}

/**
 * The history spans the whole life of the process, so its verdict is the one that counts.
 * @type {(dimension: Dimension, sampled: SampledSeries[], history: HistorySeries) => Series}
 */
function joinSeries(dimension, sampled, history) {
  const { name, trend, stack, growers } = history;
  const same = sampled.find(({ keys }) => keys[0] === name);
  const curve = curveOf(same && same.bytes, history);
  const lastBytes = lastBytesOf(dimension, history);
  if (lastBytes !== undefined) {
    curve.bytes[wholeSpan.last] = lastBytes;
    curve.bounds[wholeSpan.last] = null;
  }
  return { ...curve, name, trend, stack, growers, colour: OTHER_COLOUR };
}

/** @type {(dimension: Dimension) => Series[]} */
function rankSeries(dimension) {
  const sampled = dimension === "stack" || dimension === "mapping" || dimension === "process" ?
    [] : recording.timeline[dimension];
  const history = dimension === "account" ? [] : recording.history[dimension];
  const all = [
    ...history.map((one) => joinSeries(dimension, sampled, one)),
    ...sampled.filter(({ keys }) => !history.some((one) => one.name === keys[0])).map((one) => (
      { ...curveOf(one.bytes), name: one.keys.join("@"), trend: one.trend, colour: OTHER_COLOUR })),
  ].sort((a, b) => highestOf(upperBounds(b)) - highestOf(upperBounds(a)));
  const coloured =
    [...new Set([...growersIn(all).slice(0, SURE_GROWERS), ...all])].slice(0, SERIES_COLOURS);
  all.filter((series) => coloured.includes(series)).forEach((series, position) => {
    series.colour = `var(--series-${position})`;
  });
  return all;
}

/** @type {Record<Dimension, Series[]>} */
const seriesBy = {
  process: rankSeries("process"),
  pool: rankSeries("pool"),
  stack: rankSeries("stack"),
  event: rankSeries("event"),
  account: rankSeries("account"),
  mapping: rankSeries("mapping"),
};

/** @type {Series} */
const totalSeries = {
  ...timeline.live, name: "live bytes", colour: "var(--text)",
  trend: recording.history.global.length > 0 ?
    recording.history.global[0].trend : recording.timeline.trends.live,
  growers: recording.history.global.length > 0 ? recording.history.global[0].growers : undefined,
};

/**
 * A program that sets no accounts has one, which would only repeat the total.
 * @type {Dimension[]}
 */
const dimensions = /** @type {Dimension[]} */ (Object.keys(seriesBy))
  .filter((one) => seriesBy[one].length > (one === "account" ? 1 : 0));

/**
 * What the total leaves for the series that have no colour. Where some figures are bounds, so is
 * this, and its line runs along the lower one: a spike must not be put down to the others.
 * @type {(layers: Series[], others: Series[], point: number) => number[]}
 */
function restAt(layers, others, point) {
  /** @type {(curve: Curve, side: number) => number} */
  const bound = ({ bytes, bounds }, side) =>
    (bounds[point] || [Number(bytes[point]), Number(bytes[point])])[side];
  /** @type {(list: Curve[], side: number) => number} */
  const sum = (list, side) => list.reduce((all, one) => all + bound(one, side), 0);
  const low = Math.max(bound(timeline.live, 0) - sum(layers, 1), sum(others, 0));
  return [low, Math.max(bound(timeline.live, 1) - sum(layers, 0), low)];
}

/**
 * The coloured series, and one for all the rest, which together make up the live bytes. Mappings
 * are no part of those.
 * @type {(dimension: Dimension) => Series[]}
 */
function layersOf(dimension) {
  const layers = seriesBy[dimension].filter((series) => series.colour !== OTHER_COLOUR);
  const others = seriesBy[dimension].filter((series) => series.colour === OTHER_COLOUR);
  /** @type {(point: number) => number} */
  const sumAt = (point) => others.reduce((sum, one) => sum + Number(one.bytes[point]), 0);
  const bounds = points.map((_, point) =>
    (dimension === "mapping" ? [sumAt(point), sumAt(point)] : restAt(layers, others, point)));
  const bytes = bounds.map(([low]) => low);
  const name = dimension === "account" ? "others and orphans" : "all others";
  return highestOf(bytes) > 0 ? [...layers, { name, bytes, bounds, colour: OTHER_COLOUR }] : layers;
}
