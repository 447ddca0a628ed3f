// The top and the foot of the page: which process, how it ended, its main figures and settings.

/** @type {Map<string | null, {state: string, when: string}>} */
const ENDINGS = new Map([
  ["exit", { state: "exited", when: "at exit" }],
  ["dead", { state: "died or called exec", when: "at its death" }],
  ["live", { state: "was still running", when: "at the end" }],
]);
const ending = ENDINGS.get(recording.last.reason) ||
  { state: "wrote these figures itself", when: "at the end" };

function showHeading() {
  const { command, pid, warnings, reset_time: reset } = recording.last;
  const length = timeline.time_ms[wholeSpan.last];

  document.title = `${formatName(command)} (${pid}) · heapledger`;
  fill(byId("heading"),
    html("h1", {}, nameTag(command || ""), html("small", {}, `pid ${pid}`)),
    note(length ? `${formatDuration(length)} from ` : "One sample, of ", formatDate(0),
      ` · the process ${ending.state}`));
  fill(byId("warnings"),
    ...warnings.map((warning) => html("p", {}, `Warning: ${formatName(warning)}`)),
    reset !== null &&
      note(`Peaks and sums count from the reset of ${formatDate(elapsedAt(reset))}.`));
}

/** @type {(row: Row) => string} */
function describePeak(row) {
  const time = elapsedAt(row.high_time);
  const error = row.high_bytes_error ?
    `at most ${formatBytes(row.high_bytes_error)} over` : "exact";
  if (Number.isNaN(time)) return error;
  return `${time < 0 ? "before sampling" : `at ${formatMoment(time)}`}, ${error}`;
}

function showFigures() {
  const row = globalRow(recording.last);
  const change = liveBytes(row) - timeline.live[0];
  const resident = timeline.resident.filter((bytes) => bytes !== null);
  const threads = recording.last.tables.memory_summary_by_thread;
  const pools = recording.last.tables.memory_summary_by_pool;
  const figures = [
    [`Live ${ending.when}`, formatBytes(liveBytes(row)),
      `in ${formatCounted(row.current_count_used, "block")}`],
    wholeSpan.last > 0 && ["Change", `${change < 0 ? "−" : "+"}${formatBytes(Math.abs(change))}`,
      `from ${formatBytes(timeline.live[0])}`],
    [recording.last.reset_time ? "Peak since the reset" : "Peak",
      formatBytes(row.high_number_of_bytes_used), describePeak(row)],
    resident.length > 0 && ["Resident, last seen", formatBytes(resident[resident.length - 1]),
      `highest ${formatBytes(highestOf(resident))}`],
    ["Allocations", formatCount(row.count_alloc),
      `${formatCounted(threads.count, "live thread")}, ${formatCounted(pools.count, "pool")}`],
  ];
  fill(byId("figures"), ...figures.map((figure) => figure && html("div", {},
    html("dt", {}, figure[0]),
    html("dd", {}, html("b", {}, figure[1]), html("span", {}, figure[2])))));
}

function showSettings() {
  const rows = recording.last.tables.variables.rows.map((row) =>
    [formatName(row.variable_name), formatName(row.value)]);
  const kept = timeline.time_ms.length;

  fill(byId("settings"),
    html("details", {}, html("summary", {}, "Allocator and options"), grid([], rows, 2)),
    note(`heapledger ${recording.version} · ${formatCounted(recording.sample_count, "sample")}`,
      kept < recording.sample_count && `, of which ${formatCount(kept)} are kept`,
      " · bytes are those that the program asked for"));
}
