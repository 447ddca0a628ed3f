// The top and the foot of the page: which process, how it ended, its main figures and settings.

function showHeading() {
  const { command, pid, warnings, reset_time: reset } = recording.last;
  const { ending, verdict, left_out: leftOut } = recording;
  const { count } = tables.processes;

  document.title = `${formatName(command)} (${pid}) · heapledger`;
  fill(byId("heading"),
    html("h1", {}, nameTag(command || undefined), html("small", {}, `pid ${pid}`,
      isTree && ` and its descendants: ${formatCount(count)} process${count === 1 ? "" : "es"}`),
    html("span", { id: "state", class: ending.is_alarm ? "alarm" : "" }, ending.text)),
    html("p", { id: "ending" }, formatName((verdict.tree || verdict).text)));
  fill(byId("warnings"),
    leftOut !== null && html("p", { id: "left-out" }, formatName(leftOut)),
    ...warnings.map((warning) => html("p", {}, `Warning: ${formatName(warning)}`)),
    reset !== null && note(`Peaks and sums count from the reset of ${formatDate(timeOf(reset))}.`),
    recording.is_estimated && note("In light mode the heap's figures are estimates from samples.",
      variable("attach_time") !== undefined && " They cover what was allocated since attach, on " +
        `${formatDate(timeOf(variable("attach_time")))}.`));
}

function describePeak() {
  const { high_bytes_error: error, high_realloc_bytes: oldBlock } = totals;
  const doubt = recording.is_estimated ? `± ${formatBytes(error)}` :
    error ? `at most ${formatBytes(error)} over` : "exact";
  return (peakTime >= startTime ? `at ${formatMoment(peakTime)}, ` : "") + doubt +
    (Number(oldBlock) > peakBytes / 10 ?
      `; ${formatBytes(oldBlock)} is the old block of a realloc` : "");
}

function showFigures() {
  const pools = tables.memory_summary_by_pool;
  const threadCount = pools.rows.reduce((sum, one) => sum + Number(one.threads_live), 0);
  const highestSum = highestOf([peakBytes, ...recording.charts.flatMap(({ total }) =>
    (total.name === "live" ? total.low : []))]);
  const objects = recording.charts.find(({ scope }) => scope === "object");
  const when = { exit: "Live at exit", dead: "Live at the end" }[recording.last.reason] || "Live";
  const figures = [
    [variable("attach_time") ? `${when}, since attach` : when,
      roughly(formatBytes(totals.current_number_of_bytes_used)),
      (recording.is_estimated ? `± ${formatBytes(totals.current_bytes_error)}, ` : "") +
        `in ${roughly(formatCounted(totals.current_count_used, "block"))}`],
    isTree ? ["Peak, at least", roughly(formatBytes(highestSum)), "of all processes together"] :
      [recording.last.reset_time ? "Peak since the reset" : "Peak",
        roughly(formatBytes(peakBytes)), describePeak()],
    Number(totals.inherited_bytes) > 0 &&
      ["Inherited at the fork", roughly(formatBytes(totals.inherited_bytes)),
        `in ${roughly(formatCounted(totals.inherited_count, "block"))} not yet freed`],
    objects !== undefined &&
      ["Python's objects", `≈ ${formatBytes(objects.total.low[wholeSpan.last])}`, "within Mapped"],
    Number(totals.mapped_bytes) >= MIB &&
      ["Mapped", formatBytes(totals.mapped_bytes), "by mmap and sbrk"],
    totals.resident_bytes !== undefined &&
      [`${isTree ? "PSS" : "Resident"}, last seen`, formatBytes(totals.resident_bytes),
        isTree ? "shared pages count once" : `highest ${formatBytes(totals.high_resident_bytes)}`],
    ["Allocations", roughly(formatCount(totals.count_alloc)),
      `${formatCounted(threadCount, "live thread")}, ${formatCounted(pools.count, "pool")}`],
  ];
  fill(byId("figures"), ...figures.map((figure) => figure && html("div", {},
    html("dt", {}, figure[0]),
    html("dd", {}, html("b", {}, figure[1]), html("span", {}, figure[2])))));
}

function showSettings() {
  const rows = tables.variables.rows.map((row) =>
    [formatName(row.variable_name), formatName(row.value)]);

  fill(byId("settings"),
    html("details", {}, html("summary", {}, "Allocator and options"), grid([], rows, 2)),
    note(`heapledger ${recording.version} · times are in UTC`,
      " · bytes are those that the program asked for"));
}
