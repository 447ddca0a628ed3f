// The top and the foot of the page: which process, how it ended, its main figures and settings.

/** @type {() => string} */
function describeHowItEnded() {
  const { signal, signal_name: name, status, called_exec: calledExec } = recording.ending || {};
  const { reason } = recording.last;
  if (isTree && reason === "live") return "Still running";
  if (signal !== undefined) return `Killed by ${name ? `SIG${name}` : `signal ${signal}`}`;
  if (status !== undefined) return `Exited with status ${status}`;
  if (reason === "exit") return "Exited";
  if (reason !== "dead") return "Still running";
  if (isTree) return "Died";
  if (calledExec === undefined) return "Died or called exec";
  return calledExec ? "Called exec" : "Died";
}

/** @type {() => string} */
function describeCgroup() {
  const { cgroup, ending } = recording;
  const mayBeOom = !ending || ending.signal_name === "KILL" || ending.called_exec === false;
  if (!cgroup || !mayBeOom) return "";
  return (cgroup.limit_bytes ? ` Its cgroup's limit was ${formatBytes(cgroup.limit_bytes)}.` : "") +
    (cgroup.killed_for_memory ? " It was very likely killed for memory." : "");
}

function showEnding() {
  const { reason, start_time: started } = recording.last;
  const row = globalRow(recording.last);
  const wasWatched = reason !== "dead" || recording.ending !== null;
  const time = wasWatched ? endTime : elapsedAt(row.last_active_time);
  const age = time - elapsedAt(started);
  const holding = `holding ${formatBytes(liveBytes(row))}` + (row.inherited_bytes ?
    ` of its own and ${formatBytes(row.inherited_bytes)} from before its fork` : "");
  const when = !Number.isNaN(time) &&
    `${formatDate(time)}, ${age >= 0 ? `after ${formatDuration(age)}, ` : ""}`;
  const isAbrupt = reason === "dead" && !(recording.ending && recording.ending.called_exec);

  fill(byId("ending"), html("strong", isAbrupt ? { class: "abrupt" } : {}, describeHowItEnded()),
    wasWatched ? ` on ${when}${holding}.` :
      when ? `. It last used the heap on ${when}${holding}.` :
        `, ${holding}. Its ledger does not say when.`,
    ...describeDeaths(), describeCgroup());
}

function showHeading() {
  const { command, pid, warnings, reset_time: reset } = recording.last;
  const { count } = recording.last.tables.processes;

  document.title = `${formatName(command)} (${pid}) · heapledger`;
  fill(byId("heading"),
    html("h1", {}, nameTag(command || undefined), html("small", {}, `pid ${pid}`,
      isTree && ` and its descendants: ${formatCount(count)} process${count === 1 ? "" : "es"}`)),
    html("p", { id: "ending" }));
  showEnding();
  fill(byId("warnings"),
    warnOfLeftOut(),
    ...warnings.map((warning) => html("p", {}, `Warning: ${formatName(warning)}`)),
    reset !== null &&
      note(`Peaks and sums count from the reset of ${formatDate(elapsedAt(reset))}.`));
}

/** @type {(row: Row) => string} */
function describePeak(row) {
  const time = elapsedAt(row.high_time);
  const error = row.high_bytes_error ?
    `at most ${formatBytes(row.high_bytes_error)} over` : "exact";
  const oldBlock = Number(row.high_realloc_bytes) > peakBytes / 10 ?
    `; ${formatBytes(row.high_realloc_bytes)} is the old block of a realloc` : "";
  if (Number.isNaN(time)) return error + oldBlock;
  const when = time < startTime ? "before sampling" : `at ${formatMoment(time)}`;
  return `${when}, ${error}${oldBlock}`;
}

function showFigures() {
  const row = globalRow(recording.last);
  const [firstLive] = recording.timeline.live;
  const change = liveBytes(row) - firstLive;
  const resident = timeline.resident.bytes.filter((bytes) => bytes !== null);
  const lastResident = resident.length > 0 ? resident[resident.length - 1] : row.resident_bytes;
  const highestResident =
    highestOf([...resident, Number(lastResident), Number(row.high_resident_bytes || 0)]);
  const pools = recording.last.tables.memory_summary_by_pool;
  const threadCount = isTree ? pools.rows.reduce((sum, one) => sum + Number(one.threads_live), 0) :
    recording.last.tables.memory_summary_by_thread.count;
  const figures = [
    [recording.last.reason === "exit" ? "Live at exit" : "Live at the end",
      formatBytes(liveBytes(row)), `in ${formatCounted(row.current_count_used, "block")}`],
    recording.sample_count > 1 &&
      ["Change while recording", `${change < 0 ? "−" : "+"}${formatBytes(Math.abs(change))}`,
        `from ${formatBytes(firstLive)}`],
    isTree ? ["Peak, at least", formatBytes(Math.max(peakBytes, ...recording.timeline.live)),
      "of one process, or of all in one sample"] :
      [recording.last.reset_time ? "Peak since the reset" : "Peak",
        formatBytes(row.high_number_of_bytes_used), describePeak(row)],
    Number(row.inherited_bytes) > 0 && ["Inherited at the fork", formatBytes(row.inherited_bytes),
      `in ${formatCounted(row.inherited_count, "block")} not yet freed`],
    Number(row.mapped_bytes) >= MIB &&
      ["Mapped", formatBytes(row.mapped_bytes), "by mmap and sbrk"],
    lastResident !== undefined && [`${isTree ? "PSS" : "Resident"}, last seen`,
      formatBytes(lastResident), `highest ${formatBytes(highestResident)}`],
    ["Allocations", formatCount(row.count_alloc),
      `${formatCounted(threadCount, "live thread")}, ${formatCounted(pools.count, "pool")}`],
  ];
  fill(byId("figures"), ...figures.map((figure) => figure && html("div", {},
    html("dt", {}, figure[0]),
    html("dd", {}, html("b", {}, figure[1]), html("span", {}, figure[2])))));
}

function showSettings() {
  const rows = recording.last.tables.variables.rows.map((row) =>
    [formatName(row.variable_name), formatName(row.value)]);
  const kept = recording.timeline.time_ms.length;

  fill(byId("settings"),
    html("details", {}, html("summary", {}, "Allocator and options"), grid([], rows, 2)),
    note(`heapledger ${recording.version} · ${formatCounted(recording.sample_count, "sample")}`,
      kept < recording.sample_count && `, of which ${formatCount(kept)} are kept`,
      ` from ${formatDate(0)}`,
      " · bytes are those that the program asked for"));
}
