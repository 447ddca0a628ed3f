// What the command puts into the page. Every name in it comes from the recorded program. The
// command has judged, ranked and chosen all of it: the scripts only draw.

/**
 * Bounds on a series at each of the page's times; null is not known. The last pair is exact.
 * @typedef {(number | null)[]} Values
 * @typedef {{name: string, low: Values, high: Values, is_growing?: boolean}} Curve
 */

/**
 * @typedef {object} ChartData
 * @property {string} scope
 * @property {string} title
 * @property {boolean} is_estimate
 * @property {Curve} total
 * @property {Curve[]} layers
 * @property {Curve | null} rest what the total leaves beside the layers
 */

/**
 * The verdict is that of `heapledger explain --format json`.
 * @typedef {{label: string, text: string, frames: string[]}} FindingRow
 * @typedef {{kind: string, problem: boolean, text: string, holders: FindingRow[],
 *   next_step: string | null, next_command: string | null}} Finding
 * @typedef {{text: string, findings: Finding[], tree: {text: string} | null}} Verdict
 */

/**
 * A row lacks the columns that are not known. `count` is the number of rows before the cut.
 * @typedef {Record<string, string | number | undefined>} Row
 * @typedef {{rows: Row[], count: number}} Table
 * @typedef {object} Snapshot
 * @property {number} pid
 * @property {string | null} command
 * @property {string | null} reset_time
 * @property {string} reason
 * @property {string[]} warnings
 * @property {Record<string, Table>} tables
 */

/**
 * A stack is its value, and then its frames from the root on, as positions in `names`.
 * @typedef {{names: string[], stacks: number[][], omitted: number}} Flame
 * @typedef {{label: string, meaning: string, counts_blocks: boolean,
 *   flame: Flame | null}} FlameView
 */

/**
 * @typedef {object} Recording
 * @property {string} version
 * @property {{text: string, is_alarm: boolean}} ending
 * @property {Verdict} verdict
 * @property {boolean} is_estimated whether the heap's own figures rest on samples
 * @property {number[]} time_ms since 1970: the start of each epoch, and then the end
 * @property {number} resting_point the time that a legend shows unasked
 * @property {ChartData[]} charts
 * @property {Curve | null} resident
 * @property {FlameView[]} flames
 * @property {number} first_flame
 * @property {string | null} why_no_stacks
 * @property {string | null} left_out a warning of larger processes that the page does not cover
 * @property {Snapshot} last
 */

/** @type {Recording} */
const recording = JSON.parse(byId("data").textContent || "");

const { tables } = recording.last;
const [totals] = tables.memory_summary_global.rows;
const times = recording.time_ms;

/** @typedef {{first: number, last: number}} Span positions in `times`, both included */
/** @type {Span} */
const wholeSpan = { first: 0, last: times.length - 1 };
const [startTime, endTime] = [times[0], times[wholeSpan.last]];

/** The figures are then sums, resident memory is PSS, and a peak is only a lower bound. */
const isTree = tables.processes.count > 0;

/** @type {(name: string) => Row[string]} */
const variable = (name) =>
  (tables.variables.rows.find((row) => row.variable_name === name) || {}).value;

/** @type {(time: Row[string] | null) => number} NaN if it is not known */
const timeOf = (time) => Date.parse(String(time));

/** @type {(values: Values) => number} */
const highestOf = (values) => Math.max(0, ...values.map(Number));

const peakBytes = Number(totals.high_number_of_bytes_used);
const peakTime = Math.min(timeOf(totals.high_time), endTime);
