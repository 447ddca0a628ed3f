// The split of resident memory, who frees whose memory, and the sizes of blocks.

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

/** @type {() => Child} */
function describeAllocator() {
  const [row = {}] = tables.malloc_stats_summary.rows;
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
      html("span", { class: "part" }, swatch(part.colour), part.name),
      html("span", { class: "note" }, part.meaning),
      part.text,
      formatShare(part.bytes, total),
    ]), 2),
    note(`${formatBytes(total)} in all`, ...remark));
}

function showResidentOfTree() {
  const total = Number(totals.resident_bytes || 0);
  const layers = recording.charts.flatMap((one) => (one.scope === "process" ? one.layers : []));
  /** @type {(name: string, meaning: string, bytes: number, layer: number) => Part} */
  const partOf = (name, meaning, bytes, layer) => ({
    name: formatName(name), meaning, bytes, text: formatBytes(bytes),
    colour: layer < 0 ? OTHER_COLOUR : `var(--series-${layer})`,
  });
  const parts = tables.processes.rows.filter((row) => row.pss_bytes)
    .map((row) => partOf(`${row.title || row.command} [${row.pid}]`,
      `RSS ${formatBytes(row.rss_bytes)}`, Number(row.pss_bytes),
      layers.findIndex(({ name }) => name.endsWith(`[${row.pid}]`))))
    .sort((a, b) => b.bytes - a.bytes).slice(0, MOST_RESIDENT_PROCESSES);
  const rest = parts.reduce((left, part) => left - part.bytes, total);

  if (total === 0) {
    fill(byId("resident"), note(recording.last.reason === "live" ?
      "PSS is not known. That of a very large process takes root, or record --sample." :
      "PSS can be read only while the processes run."));
    return;
  }
  showParts(rest > 0 ? [...parts, partOf("all others", "", rest, -1)] : parts,
    ", as PSS, which divides a shared page among its processes. The page of one process shows ",
    "what its pages are.");
}

function showResident() {
  if (isTree) {
    showResidentOfTree();
    return;
  }
  const parts = tables.memory_resident.rows.map((row) => ({
    ...RESIDENT_PARTS.get(row.part) ||
      { name: formatName(row.part), meaning: "", colour: OTHER_COLOUR },
    bytes: Number(row.bytes || 0),
    text: row.bytes === undefined ? "in Other" :
      `${row.estimated ? "≈ " : ""}${formatBytes(row.bytes)}`,
    time: timeOf(row.sample_time),
  }));
  if (parts.length === 0) {
    fill(byId("resident"), note("The parts can be read only while the process runs."));
    return;
  }
  const { time } = parts[0];

  showParts(parts, time >= startTime ? `, measured at ${formatMoment(time)}.` : ".",
    describeAllocator());
}

function showHandoffs() {
  const { rows, count } = tables.memory_handoffs;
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
    note("Each free is credited to the pool that allocated the block.",
      count > MOST_HANDOFFS && " The table Handoffs has more."));
}

function showSizes() {
  const { rows } = tables.memory_sizes;
  const [allocations, live] = ["count_alloc", "current_count_used"]
    .map((key) => Math.max(...rows.map((row) => Number(row[key]))));
  if (rows.length === 0) return;
  fill(byId("sizes"), html("h2", {}, "Sizes of blocks"),
    grid(["Size", "", "Allocations", "", "Live blocks"], rows.map((row) => [
      `${formatBytes(row.low_bytes)} – ${formatBytes(row.high_bytes)}`,
      meter(Number(row.count_alloc), allocations), formatCount(row.count_alloc),
      meter(Number(row.current_count_used), live), formatCount(row.current_count_used),
    ]), 1),
    note("The counts are estimated from the sampled blocks."));
}
