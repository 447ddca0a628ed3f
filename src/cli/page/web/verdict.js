// The sentences at the top of the page: what was growing at the end, and who had the peak.

/** @type {Map<Row[string], string>} parts of resident memory */
const NOT_LIVE_HEAP = new Map([
  ["mappings", "what the program took by mmap or sbrk"],
  ["heap unused", "what malloc holds unused"],
  ["thread stacks", "thread stacks"],
  ["files", "code and other files"],
]);

/** @type {(stack: Stack) => HTMLElement} */
const frameList = (stack) =>
  html("ol", { class: "frames" }, ...stack.frames.map((frame) => html("li", {}, nameTag(frame))));

/** @type {(stack: Stack) => string} */
const formatError = ({ bytes, error_bytes: error }) =>
  (error > 0 && bytes > 0 ? ` (±${Math.max(1, Math.round((100 * error) / bytes))}%)` : "");

/** @type {(finding: Finding, others: number) => Child[]} */
function describeGrowth(finding, others) {
  const { kind, series, trend } = finding;
  const { stack } = series;
  const part = findMainPart(finding);
  /** @type {Record<string, Child[]>} */
  const subjects = {
    stack: ["Memory from ", nameTag(series.name)],
    mapping: ["Memory mapped by ", nameTag(series.name)],
    mapped: ["Memory mapped outside the heap"],
    pool: ["Pool ", nameTag(series.name)],
    event: ["Event ", nameTag(series.name)],
    total: ["The heap"],
    resident: ["Resident memory beyond the live blocks"],
  };
  return [
    html("strong", {}, ...subjects[kind], ` grew to the end, by ${formatRate(trend)}.`),
    html("span", {},
      `It gained ${formatBytes(gainOf(finding))} in the last `,
      formatDuration(endTime - trend.since_ms),
      stack !== undefined && stack.bytes > 0 &&
        ` and held ${formatBytes(Number(series.bytes[wholeSpan.last]))}${formatError(stack)}`,
      ...(part === undefined ? [] : [stack ? ", in pool " : ", mostly in ", nameTag(part)]),
      kind === "resident" ? ": look for fragmentation, or for memory mapped without malloc." : ".",
      ...describeGrowers(series),
      others > 0 && ` ${formatCounted(others, `other ${kind}`)} grew too.`),
    stack !== undefined && frameList(stack),
  ];
}

/** @type {() => Child[]} */
function describePeakHolder() {
  if (isTree) return describeLargestProcess();
  const holder = recording.stacks && recording.stacks.peak_holder;
  if (holder && holder.bytes > 0) {
    const isExact = variable("heapledger_stacks") === "all";
    return [`At the peak of ${formatBytes(peakBytes)}, pool `, nameTag(holder.pool),
      ` held the most: ${isExact ? "" : "about "}${formatBytes(Math.min(holder.bytes, peakBytes))}`,
      ". Its largest stack was ", nameTag(holder.stack.frames[0]),
      `, with ${formatShare(holder.stack_bytes, holder.bytes)} of that.`];
  }
  const highest = recording.highest || recording.last;
  const total = liveBytes(globalRow(highest));
  const { high_bytes_error: error = 0 } = globalRow(recording.last);
  const [largest] = highest.tables.memory_summary_by_pool.rows;
  if (largest && total > 0 && total >= 0.9 * (peakBytes - Number(error))) {
    return ["At the highest sample, pool ", nameTag(largest.pool), " held the most: ",
      `${formatBytes(liveBytes(largest))}, or ${formatShare(liveBytes(largest), total)}.`];
  }
  /** @type {(row: Row) => number} */
  const peakOf = (row) => Number(row.high_number_of_bytes_used);
  const [pool] = [...recording.last.tables.memory_summary_by_pool.rows]
    .sort((a, b) => peakOf(b) - peakOf(a));
  return pool && peakBytes > 0 ? [`No sample saw the peak of ${formatBytes(peakBytes)}. Pool `,
    nameTag(pool.pool), ` had the highest peak of any: ${formatBytes(peakOf(pool))}.`] : [];
}

/** @type {() => Child[]} */
const describeNoGrowth = () => [
  html("strong", {}, whyGrowthIsUnknown || "Nothing was growing at the end."),
  !whyGrowthIsUnknown && hasFreedMost && html("span", {},
    "It freed most of its memory before it exited, so only the curves show how that was built up."),
];

/** The growers of the narrowest kind that explains a third of the fastest growth. */
const tellingGrowth = (() => {
  const kinds = [
    findingsOf("stack", growersIn(seriesBy.stack).filter((series) => series.stack)),
    findingsOf("pool", growersIn(seriesBy.pool)),
    findingsOf("event", growersIn(seriesBy.event)),
    findingsOf("total", growersIn([totalSeries])),
    findingsOf("mapping", growersIn(seriesBy.mapping).filter((series) => series.stack)),
    findMappedGrowth(),
    findResidentGrowth(),
  ].filter((findings) => findings.length > 0);
  const fastest = Math.max(...kinds.map(([first]) => rateOf(first)));
  return kinds.find(([first]) => rateOf(first) >= fastest / 3);
})();

/**
 * The charts show only the process's own blocks, which may be a small part of its memory.
 * @type {() => Child[]}
 */
function describeTheRest() {
  const row = globalRow(recording.last);
  const inherited = Number(row.inherited_bytes || 0);
  const { rows } = (hasCleanedUp && recording.highest || recording.last).tables.memory_resident;
  /** @type {(list: Row[]) => number} */
  const sum = (list) => list.reduce((all, one) => all + Number(one.bytes || 0), 0);
  const [largest] = rows.filter(({ part }) => NOT_LIVE_HEAP.has(part))
    .sort((a, b) => sum([b]) - sum([a]));
  const isMost = largest !== undefined && sum([largest]) >= Math.max(32 * MIB, sum(rows) / 3);
  return [
    isMost && html("span", { id: "outside" }, `Of ${formatBytes(sum(rows))} resident, `,
      html("b", {}, `${formatBytes(largest.bytes)} is not live heap`),
      `, but ${NOT_LIVE_HEAP.get(largest.part)}.`),
    inherited >= Math.max(MIB, liveBytes(row)) && html("span", { id: "inherited" },
      "Most of its heap, ", html("b", {}, formatBytes(inherited)),
      ", is from before a fork. The charts leave that out, and the flame graph has it."),
  ];
}

function showVerdict() {
  const telling = tellingGrowth;
  const hasPassedPeak = peakBytes > 1.5 * liveBytes(globalRow(recording.last));

  byId("verdict").className = telling ? "growing" : "";
  fill(byId("verdict"),
    ...(telling ? describeGrowth(telling[0], telling.length - 1) : describeNoGrowth()),
    ...describeTheRest(),
    (!telling || hasPassedPeak) && html("span", { id: "peak" }, ...describePeakHolder()));
}
