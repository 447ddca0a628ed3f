// What the command puts into the page. Every name in it comes from the recorded program. Times in
// milliseconds count from start_unix_ms, which is that of the first sample.

/**
 * The verdict of src/report/trend.h. A steady series reached its level at `since_ms`.
 * @typedef {object} Trend
 * @property {"growing" | "steady" | "unknown"} kind
 * @property {number} bytes_per_second
 * @property {number} grown_bytes
 * @property {number} since_ms
 */

/**
 * What the recorder read. Each list has a value for each sample; null is not known.
 * @typedef {(number | null)[]} Values
 * @typedef {{keys: string[], bytes: Values, trend: Trend}} SampledSeries
 * @typedef {{time_ms: number[], live: number[], high: number[], resident: Values,
 *   trends: Record<"live" | "resident" | "beyond_live", Trend>}
 *   & Record<"pool" | "event" | "pool_event" | "account", SampledSeries[]>} Samples
 */

/**
 * The ledger's own history: bounds for each epoch. `time_ms` also has the end of the last one.
 * @typedef {{time_ms: number[], low: number[], high: number[], trend: Trend}} Epochs
 * @typedef {{count: number, fastest: string}} Growers the processes in which a sum grows
 * @typedef {Epochs & {name: string, stack?: Stack, growers?: Growers}} HistorySeries
 * @typedef {Record<"global" | "pool" | "event" | "stack" | "mapping" | "mapped" | "process",
 *   HistorySeries[]>} LedgerHistory
 */

/**
 * @typedef {object} Stack
 * @property {string | null} pool
 * @property {string | null} thread the thread's function, in the pool that unnamed threads share
 * @property {string[]} frames a few, from the one that the stack is charged to
 * @property {number} bytes
 * @property {number} error_bytes
 */

/**
 * A row lacks the columns that are not known. `count` is the number of rows before the cut.
 * @typedef {Record<string, string | number | undefined>} Row
 * @typedef {{rows: Row[], count: number}} Table
 * @typedef {object} Snapshot
 * @property {number} pid
 * @property {string | null} command
 * @property {string | null} time
 * @property {string | null} start_time
 * @property {string | null} reset_time
 * @property {string | null} reason
 * @property {string[]} warnings
 * @property {Record<string, Table>} tables
 */

/**
 * A stack is its bytes, and then its frames from the root on, as positions in `names`.
 * @typedef {{names: string[], stacks: number[][], omitted_bytes: number}} Flame
 * @typedef {{path: string, time: string, flame: Flame | null}} Profile
 */

/**
 * @typedef {object} Stacks
 * @property {Record<"live" | "peak" | "allocated" | "inherited", Flame>} flames
 * @property {{pool: string, bytes: number, stack: Stack, stack_bytes: number} | null} peak_holder
 */

/**
 * What the recorder saw of the end. Only `run` knows a signal or an exit status.
 * @typedef {object} Ending
 * @property {number} [signal]
 * @property {string | null} [signal_name]
 * @property {number} [status]
 * @property {boolean} [called_exec]
 */

/**
 * The largest process that the page does not cover, and the most that all such held at once.
 * @typedef {{command: string, pid: number, bytes: number, together_bytes: number}} LeftOut
 */

/**
 * @typedef {object} Recording
 * @property {string} version
 * @property {number} start_unix_ms
 * @property {number} sample_count before thinning
 * @property {Samples} timeline
 * @property {LedgerHistory} history
 * @property {Stacks | null} stacks
 * @property {Record<"mapped" | "resident", Flame> | null} mappings
 * @property {string | null} why_no_stacks
 * @property {{limit_bytes: number | null, killed_for_memory: boolean} | null} cgroup
 * @property {Ending | null} ending
 * @property {LeftOut | null} left_out
 * @property {Snapshot} last
 * @property {Snapshot | null} highest the sample with the most live bytes, unless that is the last
 * @property {Profile[]} profiles the newest of jemalloc's, and perhaps a fuller one
 */

/** @type {Recording} */
const recording = JSON.parse(byId("data").textContent || "");

/** @type {(snapshot: Snapshot) => Row} */
const globalRow = (snapshot) => snapshot.tables.memory_summary_global.rows[0];

/** @type {(row: Row) => number} */
const liveBytes = (row) => Number(row.current_number_of_bytes_used || 0);

/** @type {(row: {command?: Row[string], pid?: Row[string]}) => string} as the history names it */
const processName = ({ command, pid }) => `${command} [${pid}]`;

/** @type {(name: string) => Row[string]} */
const variable = (name) =>
  (recording.last.tables.variables.rows.find((row) => row.variable_name === name) || {}).value;

/** The figures are then sums, resident memory is PSS, and a peak is only a lower bound. */
const isTree = recording.last.tables.processes.count > 0;

const peakBytes = Number(globalRow(recording.last).high_number_of_bytes_used);

const hasFreedMost =
  recording.last.reason === "exit" && liveBytes(globalRow(recording.last)) < peakBytes / 2;

/** What a program has left at exit says little if it cleaned up: the page opens at its highest. */
const hasCleanedUp = recording.last.reason === "exit" && recording.highest !== null &&
  liveBytes(globalRow(recording.last)) < liveBytes(globalRow(recording.highest)) / 2;

/**
 * A time of the tables, in milliseconds like the others. NaN if it is not known.
 * @type {(time: Row[string] | null) => number}
 */
const elapsedAt = (time) => Date.parse(String(time)) - recording.start_unix_ms;
