// Two views of one snapshot: the split of resident memory, and who frees whose memory.

const MOST_HANDOFFS = 6;
const MOST_RESIDENT_PROCESSES = 6;

/** @type {Map<Row[string], {name: string, meaning: string, colour: string}>} */
const RESIDENT_PARTS = new Map([
  ["live_blocks",
    { name: "Live blocks", meaning: "as far as they are resident", colour: "var(--series-0)" }],
  ["heap blocks",
    { name: "Heap blocks", meaning: "live, and resident", colour: "var(--series-0)" }],
  ["heap unused",
    { name: "Heap unused", meaning: "free, padding and metadata", colour: "var(--series-1)" }],
  ["mappings",
    { name: "Mappings", meaning: "its own mmap and sbrk", colour: "var(--series-3)" }],
  ["thread stacks", { name: "Thread stacks", meaning: "", colour: "var(--series-4)" }],
  ["files", { name: "Files", meaning: "code and its data", colour: "var(--series-5)" }],
  ["heapledger", { name: "heapledger", meaning: "headers and ledger", colour: "var(--series-2)" }],
  ["allocator_unused",
    { name: "Allocator", meaning: "free, padding and metadata", colour: "var(--series-1)" }],
  ["other", { name: "Other", meaning: "all that is left", colour: OTHER_COLOUR }],
]);

/** @type {(snapshot: Snapshot) => Child} */
function describeAllocator(snapshot) {
  const [row = {}] = snapshot.tables.malloc_stats_summary.rows;
  const name = variable("allocator");
  const figures = Object.entries(row).filter(([, value]) => typeof value === "number")
    .map(([column, value]) => `${formatBytes(value)} ${column}`);
  return figures.length > 0 &&
    ` ${name ? formatName(name) : "The allocator"} reports ${figures.join(", ")}.`;
}

/** @typedef {{name: string, meaning: string, colour: string, bytes: number, text: string}} Part */

/** @type {(parts: Part[], ...remark: Child[]) => void} */
function showParts(parts, ...remark) {
  const total = parts.reduce((sum, part) => sum + part.bytes, 0);

  fill(byId("resident"),
    html("div", { class: "split" }, ...parts.map((part) =>
      html("i", { title: part.name, style: `flex-grow:${part.bytes};color:${part.colour}` }))),
    grid([], parts.map((part) => [
      html("span", {}, swatch(part.colour), part.name),
      html("span", { class: "note" }, part.meaning),
      part.text,
      formatShare(part.bytes, total),
    ]), 2),
    note(`${formatBytes(total)} in all`, ...remark));
}

/** @type {(snapshot: Snapshot) => void} */
function showResidentOfTree(snapshot) {
  const total = Number(globalRow(snapshot).resident_bytes || 0);
  /** @type {(name: string, meaning: string, bytes: number) => Part} */
  const partOf = (name, meaning, bytes) => ({
    name: formatName(name), meaning, bytes, text: formatBytes(bytes),
    colour: (seriesBy.process.find((one) => one.name === name) || { colour: OTHER_COLOUR }).colour,
  });
  const parts = snapshot.tables.processes.rows.filter((row) => row.pss_bytes)
    .map((row) =>
      partOf(processName(row), `RSS ${formatBytes(row.rss_bytes)}`, Number(row.pss_bytes)))
    .sort((a, b) => b.bytes - a.bytes).slice(0, MOST_RESIDENT_PROCESSES);
  const rest = parts.reduce((left, part) => left - part.bytes, total);

  if (total === 0) {
    fill(byId("resident"), note(snapshot.reason === "live" ?
      "PSS is not known. That of a very large process takes root, or record --sample." :
      "PSS can be read only while the processes run."));
    return;
  }
  showParts(rest > 0 ? [...parts, partOf("all others", "", rest)] : parts,
    ", as PSS, which divides a shared page among its processes. The page of one process shows ",
    "what its pages are.");
}

/** @type {(snapshot: Snapshot) => void} */
function showResident(snapshot) {
  if (isTree) {
    showResidentOfTree(snapshot);
    return;
  }
  const parts = snapshot.tables.memory_resident.rows.map((row) => ({
    ...RESIDENT_PARTS.get(row.part) ||
      { name: formatName(row.part), meaning: "", colour: OTHER_COLOUR },
    bytes: Number(row.bytes || 0),
    text: row.bytes === undefined ? "in Other" :
      `${row.estimated ? "≈ " : ""}${formatBytes(row.bytes)}`,
    time: elapsedAt(row.sample_time),
  }));
  if (parts.length === 0) {
    fill(byId("resident"), note("The parts can be read only while the process runs."));
    return;
  }
  const { time } = parts[0];

  showParts(parts, ", measured ",
    time >= startTime ? `at ${formatMoment(time)}.` : "before the recording.",
    describeAllocator(snapshot));
}

/** @type {(snapshot: Snapshot) => void} */
function showHandoffs(snapshot) {
  const { rows, count } = snapshot.tables.memory_handoffs;
  if (count === 0) {
    fill(byId("handoffs"), note("No thread freed a block of another."));
    return;
  }
  fill(byId("handoffs"),
    grid(["Allocated by", "Freed by", "", "Bytes"], rows.slice(0, MOST_HANDOFFS).map((row) => [
      nameTag(row.from_pool),
      nameTag(row.to_pool),
      meter(Number(row.bytes), Number(rows[0].bytes)),
      formatBytes(row.bytes),
    ]), 2),
    note("Sums up to the last sample. Each free is credited to the pool that allocated the block.",
      count > MOST_HANDOFFS && " The table Handoffs has more."));
}
