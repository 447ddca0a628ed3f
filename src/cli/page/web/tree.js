// What the page says of several processes: of a tree, or of those that it leaves out.

const MOST_NAMED_DEAD = 3;

/** @type {(state: string) => Row[]} */
const processesThatAre = (state) =>
  recording.last.tables.processes.rows.filter((row) => row.state === state);

/** @type {() => Child[]} */
function describeDeaths() {
  const dead = processesThatAre("dead");
  if (dead.length === 0) return [];
  const names = dead.slice(0, MOST_NAMED_DEAD).map((row) => formatName(processName(row)));
  const more = dead.length - names.length;
  return [" ", html("strong", { class: "abrupt" }, "Died:"),
    ` ${names.join(", ")}${more > 0 ? ` and ${formatCount(more)} more` : ""}.`];
}

/** @type {(series: Series) => Child[]} */
const describeGrowers = ({ growers }) => (!growers ? [] : [
  growers.count > 1 ? ` It grew in ${formatCount(growers.count)} processes, fastest in ` :
    " It grew only in ",
  nameTag(growers.fastest), "."]);

/**
 * The peaks of different processes did not happen together, so only the highest is told.
 * @type {() => Child[]}
 */
function describeLargestProcess() {
  /** @type {(row: Row) => number} */
  const peakOf = (row) => Number(row.high_number_of_bytes_used || 0);
  const [row] = [...recording.last.tables.processes.rows].sort((a, b) => peakOf(b) - peakOf(a));
  const holder = peakOf(row) === peakBytes && recording.stacks && recording.stacks.peak_holder;
  return [nameTag(processName(row)),
    ` had the highest peak of any one process: ${formatBytes(peakOf(row))}.`,
    ...(holder ? [" Its largest stack was ", nameTag(holder.stack.frames[0]), "."] : [])];
}

/** @type {() => Child} */
function warnOfLeftOut() {
  const { left_out: other, last } = recording;
  if (!other) return false;
  const together = other.together_bytes > other.bytes ?
    ` Together they held ${formatBytes(other.together_bytes)}.` : "";
  return html("p", { id: "left-out" },
    isTree ? "A child that held more ended between two samples, and is left out: " :
      `This page is about ${formatName(last.command)} alone. Its children held more: `,
    `${formatName(processName(other))} had ${formatBytes(other.bytes)}.${together}`,
    ...(isTree ? [] : [" Add ", code("--tree"), " to cover them."]));
}
