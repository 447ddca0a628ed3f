// The latest scan: the blocks that are lost, and the holders of the rest as a tree.

/** A row opens by itself if it has this share of what its parent retains. */
const OPEN_SHARE = 0.5;
const MOST_LEAKS = 20;

/** @type {(row: Row) => Child} */
const growthBadge = (row) => Number(row.growth_bytes_per_second) > 0 &&
  html("span", { class: "badge" }, `≈ +${formatRate(Number(row.growth_bytes_per_second))}`);

/** @type {(row: Row) => string} */
const formatLine = (row) => [row.function !== undefined && formatName(row.function),
  row.file !== undefined && formatSource(row)].filter(Boolean).join(" ");

/** @type {(row: Row) => string} */
const formatBlocks = ({ count, type }) =>
  formatCounted(count, "block") + (type === undefined ? "" : ` of ${formatName(type)}`);

/** @type {(row: Row) => Child[]} */
function describeHolder(row) {
  const line = formatLine(row);
  if (row.kind !== "blocks") {
    return [html("b", {}, nameTag(row.name)), html("span", { class: "note" },
      ` ${String(row.kind).replace("_", "-")}${line && `, ${line}`}`)];
  }
  return [row.name !== undefined && html("b", {}, nameTag(row.name), ": "), formatBlocks(row),
    html("span", { class: "note" }, line && ` from ${line}`)];
}

/** @type {(row: Row, wholeBytes: number, isOpen: boolean) => HTMLElement} */
function holderNode(row, wholeBytes, isOpen) {
  const bytes = Number(row.retained_bytes);
  const children = tables.memory_holders.rows.filter((one) => one.parent_id === row.holder_id);
  const line = [html("span", { class: "amount" }, formatBytes(bytes)), meter(bytes, wholeBytes),
    html("span", {}, ...describeHolder(row), " ", growthBadge(row))];
  if (children.length === 0) return html("div", { class: "holder" }, ...line);
  return html("details", isOpen ? { open: "" } : {},
    html("summary", { class: "holder" }, ...line),
    ...children.map((one) =>
      holderNode(one, wholeBytes, isOpen && Number(one.retained_bytes) > OPEN_SHARE * bytes)));
}

/** @type {(scan: Row) => Child[]} */
function drawLeaks(scan) {
  const { rows, count } = tables.memory_leaks;
  if (scan.complete === 0) return [note("The scan did not find every block, and calls none lost.")];
  if (count === 0) return [note("Nothing is lost: a pointer leads to every block.")];
  return [
    html("h3", {}, `Lost: nothing points to ${formatBytes(scan.lost_bytes)}`),
    ...rows.slice(0, MOST_LEAKS).map((row) => html("div", { class: "holder" },
      html("span", { class: "amount" }, `${row.estimated ? "≈ " : ""}${formatBytes(row.bytes)}`),
      meter(Number(row.bytes), Number(scan.found_bytes)),
      html("span", {}, html("b", {}, formatLine(row) || "No sampled stack"),
        html("span", { class: "note" }, ` ${formatBlocks(row)}, ${row.kind} `), growthBadge(row)))),
    count > MOST_LEAKS && note(`${formatCount(count - MOST_LEAKS)} smaller ones are left out.`),
  ];
}

function showScan() {
  const [scan] = tables.memory_scan.rows;
  const { rows, count } = tables.memory_holders;
  if (!scan) return;
  const roots = rows.filter((row) => row.parent_id === undefined);

  fill(byId("scan"), html("h2", {}, "What is lost, and who holds the rest"),
    html("div", { id: "leaks" }, ...drawLeaks(scan)),
    html("div", { id: "holders" }, html("h3", {}, "Held"),
      ...roots.map((row, position) => holderNode(row, Number(scan.found_bytes), position === 0))),
    note(`From a scan of ${formatCounted(scan.found_count, "block")} on `,
      `${formatDate(timeOf(scan.time))}. A row's bytes include the rows below it.`,
      count > rows.length && ` The page keeps the ${formatCount(rows.length)} largest rows.`));
}
