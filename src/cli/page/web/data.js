// What the command puts into the page. Every name in it comes from the recorded program.

/**
 * Each list has a value for each sample; null is not known.
 * @typedef {(number | null)[]} Values
 * @typedef {{keys: string[], bytes: Values}} RecordedSeries
 * @typedef {"pool" | "event" | "pool_event" | "account"} Dimension
 * @typedef {{time_ms: number[], live: number[], high: number[], resident: Values}
 *   & Record<Dimension, RecordedSeries[]>} Timeline
 */

/**
 * A row lacks the columns that are not known. `count` is the number of rows before the cut.
 * @typedef {Record<string, string | number | undefined>} Row
 * @typedef {{rows: Row[], count: number}} Table
 * @typedef {object} Snapshot
 * @property {number} pid
 * @property {string | null} command
 * @property {string | null} time
 * @property {string | null} reset_time
 * @property {string | null} reason
 * @property {string[]} warnings
 * @property {Record<string, Table>} tables
 */

/**
 * A stack is its bytes, and then its frames from the root on, as positions in `names`.
 * @typedef {{names: string[], stacks: number[][], omitted_bytes: number}} Flame
 * @typedef {{path: string, unix_ms: number, flame: Flame | null}} Profile
 */

/**
 * @typedef {object} Recording
 * @property {string} version
 * @property {number} start_unix_ms
 * @property {number} sample_count before thinning
 * @property {Timeline} timeline
 * @property {Snapshot} last
 * @property {Snapshot | null} highest the sample with the most live bytes, unless that is the last
 * @property {Profile[]} profiles the newest, and perhaps a fuller one
 */

/** @type {Recording} */
const recording = JSON.parse(byId("data").textContent || "");
const timeline = recording.timeline;

/** @typedef {{first: number, last: number}} Span positions of samples, both included */

/** @type {Span} */
const wholeSpan = { first: 0, last: timeline.time_ms.length - 1 };

/** @type {(snapshot: Snapshot) => Row} */
const globalRow = (snapshot) => snapshot.tables.memory_summary_global.rows[0];

/** @type {(row: Row) => number} */
const liveBytes = (row) => Number(row.current_number_of_bytes_used || 0);

/** What a program has left at exit says little if it cleaned up: the page opens at its highest. */
const hasCleanedUp = recording.last.reason === "exit" && recording.highest !== null &&
  liveBytes(globalRow(recording.last)) < liveBytes(globalRow(recording.highest)) / 2;

/**
 * A time of the tables, on the timeline's scale. NaN if it is not known.
 * @type {(time: Row[string] | null) => number}
 */
const elapsedAt = (time) => Date.parse(String(time)) - recording.start_unix_ms;
