// The recorded series, ranked and coloured once, so that a name has one colour everywhere.

const SERIES_COLOURS = 8;
const SURE_GROWERS = 4; // have a colour of their own, however small they are
const OTHER_COLOUR = "var(--other)";

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string[]} keys
 * @property {Values} bytes
 * @property {string} colour
 * @property {Trend | null} trend over the whole recording
 */

/** @type {(values: Values) => number} */
const highestOf = (values) => Math.max(0, ...values.map(Number));

/** @type {(values: Values) => number} the sum of all its rises and falls */
const movementOf = (values) => values.map(Number)
  .reduce((sum, bytes, i, all) => sum + (i ? Math.abs(bytes - all[i - 1]) : 0), 0);

/** @type {(series: Series) => number} */
const keptGrowth = ({ trend }) => (trend && trend.outcome !== "freed" ? trend.bytes : 0);

/** @type {(dimension: Dimension) => Series[]} */
function rankSeries(dimension) {
  const all = timeline[dimension].map(({ keys, bytes }) => (
    { name: keys.join("@"), keys, bytes, colour: OTHER_COLOUR, trend: findTrend(bytes, wholeSpan) }
  )).sort((a, b) => highestOf(b.bytes) - highestOf(a.bytes));
  const growers = all.filter(keptGrowth).sort((a, b) => keptGrowth(b) - keptGrowth(a))
    .slice(0, SURE_GROWERS);
  const coloured = [...new Set([...growers, ...all])].slice(0, SERIES_COLOURS);
  all.filter((series) => coloured.includes(series)).forEach((series, position) => {
    series.colour = `var(--series-${position})`;
  });
  return all;
}

/** @type {Record<Dimension, Series[]>} */
const seriesBy = {
  pool: rankSeries("pool"),
  event: rankSeries("event"),
  pool_event: rankSeries("pool_event"),
  account: rankSeries("account"),
};

/** A program that sets no accounts has one, which would only repeat the total. */
const hasAccounts = seriesBy.account.length > 1;

/**
 * The coloured series, and one for all the rest, which together make up the live bytes.
 * @type {(dimension: Dimension) => Series[]}
 */
function layersOf(dimension) {
  const layers = seriesBy[dimension].filter((series) => series.colour !== OTHER_COLOUR);
  const rest = timeline.live.map((live, i) =>
    Math.max(0, layers.reduce((left, layer) => left - Number(layer.bytes[i]), live)));
  const name = dimension === "account" ? "others and orphans" : "all others";
  if (highestOf(rest) === 0) return layers;
  return [...layers, { name, keys: [], bytes: rest, colour: OTHER_COLOUR, trend: null }];
}
