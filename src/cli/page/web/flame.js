// Call stacks as a flame graph, with callers above what they call.

const FLAME_ROW_PIXELS = 20;
const FLAME_LEAST_SHARE = 1 / 1000; // narrower frames appear on zooming in

/**
 * @typedef {{name: string, bytes: number, parent: Call | null, children: Map<string, Call>}} Call
 */

/** @type {(flame: Flame) => Call} */
function buildCalls(flame) {
  /** @type {Call} */
  const root = { name: "all", bytes: 0, parent: null, children: new Map() };
  /** @type {(bytes: number, names: string[]) => void} */
  const add = (bytes, names) => {
    let call = root;
    root.bytes += bytes;
    for (const name of names) {
      const child = call.children.get(name) ||
        { name, bytes: 0, parent: call, children: new Map() };
      call.children.set(name, child);
      child.bytes += bytes;
      call = child;
    }
  };
  const names = flame.names.map(formatName);
  for (const [bytes, ...frames] of flame.stacks) add(bytes, frames.map((frame) => names[frame]));
  if (flame.omitted_bytes) add(flame.omitted_bytes, ["(smaller stacks)"]);
  return root;
}

/**
 * What a search finds, without counting a call again inside one that matches.
 * @type {(call: Call, text: string) => number}
 */
const matchingBytes = (call, text) => (call.parent && call.name.toLowerCase().includes(text) ?
  call.bytes :
  [...call.children.values()].reduce((sum, child) => sum + matchingBytes(child, text), 0));

/** @type {(name: string) => number} a warm hue that a name keeps wherever it appears */
const hueOf = (name) =>
  12 + [...name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 37, 0);

class FlameGraph {
  /** @param {Flame} flame */
  constructor(flame) {
    this.root = buildCalls(flame);
    this.focus = this.root;
    this.search = "";
    this.graph = html("div", { class: "flame" });
    this.status = html("p", { class: "status" });
    this.graph.addEventListener("pointerleave", () => this.showSummary());
    this.nodes = [
      html("div", { class: "title" }, this.status, searchBox("Find a function", (text) => {
        this.search = text;
        this.draw();
      })),
      this.graph,
    ];
    this.draw();
  }

  /** @type {(bytes: number) => string} */
  amount(bytes) {
    return `${formatBytes(bytes)}, ${formatShare(bytes, this.root.bytes)}`;
  }

  showSummary() {
    fill(this.status, this.search ?
      `${this.amount(matchingBytes(this.root, this.search))} under the frames found` :
      `${this.amount(this.focus.bytes)}: ${this.focus.name}`);
  }

  /** @type {(call: Call, depth: number, left: number, share: number) => HTMLElement} */
  box(call, depth, left, share) {
    const text = `${this.amount(call.bytes)}: ${call.name}`;
    const isFound = call.name.toLowerCase().includes(this.search);
    const zoom = () => {
      this.focus = call;
      this.draw();
      /** @type {HTMLElement} */ (this.graph.children[depth]).focus({ preventScroll: true });
    };
    const node = button({
      class: !this.search ? "" : isFound ? "found" : "faded",
      title: text,
      style: `top:${depth * FLAME_ROW_PIXELS}px;left:${100 * left}%;width:${100 * share}%;` +
        `--hue:${hueOf(call.name)}`,
    }, zoom, share > 0.02 && call.name);
    node.addEventListener("pointerenter", () => fill(this.status, text));
    return node;
  }

  draw() {
    /** @type {Call[]} */
    const callers = [];
    for (let call = this.focus.parent; call; call = call.parent) callers.unshift(call);
    let deepest = 0;
    /** @type {(call: Call, depth: number, left: number) => void} */
    const place = (call, depth, left) => {
      const share = call.bytes / this.focus.bytes;
      if (share < FLAME_LEAST_SHARE) return;
      this.graph.append(this.box(call, depth, left, share));
      deepest = Math.max(deepest, depth);
      let next = left;
      for (const child of [...call.children.values()].sort((a, b) => b.bytes - a.bytes)) {
        place(child, depth + 1, next);
        next += child.bytes / this.focus.bytes;
      }
    };
    fill(this.graph, ...callers.map((call, depth) => this.box(call, depth, 0, 1)));
    place(this.focus, callers.length, 0);
    this.graph.style.height = `${(deepest + 1) * FLAME_ROW_PIXELS}px`;
    this.showSummary();
  }
}

/** @type {(profile: Profile) => string} */
function formatProfileTime(profile) {
  const time = elapsedAt(profile.time);
  return time < startTime ? formatDate(time) : formatMoment(time);
}

/** @type {(profile: Profile) => Child[]} */
function drawProfile(profile) {
  const { flame, path } = profile;
  if (!flame) return [note("The heap profile ", code(formatName(path)), " could not be read.")];
  if (flame.stacks.length === 0) return [note("The heap profile sampled no live block.")];
  return [...new FlameGraph(flame).nodes,
    note(`Live bytes by call stack at ${formatProfileTime(profile)}, estimated from jemalloc's `,
      "samples, with headers and padding. Callers are above. Click a frame to zoom.")];
}

/** @typedef {{label: string, draw: () => Child[]}} FlameView */

/** @type {(label: string, flame: Flame, meaning: string, source: string) => FlameView} */
const flameView = (label, flame, meaning, source) => ({
  label,
  draw: () => (flame.stacks.length === 0 ? [note(`${meaning}: none were sampled.`)] : [
    ...new FlameGraph(flame).nodes,
    note(`${meaning}, by call stack, ${source}. Callers are above. Click a frame to zoom.`),
  ]),
});

/** @type {(label: string, flame: Flame, meaning: string, source: string) => FlameView[]} */
const viewIfAny = (label, flame, meaning, source) =>
  (flame.stacks.length > 0 ? [flameView(label, flame, meaning, source)] : []);

/** @type {(mappings: Record<"mapped" | "resident", Flame>) => FlameView[]} */
const viewsOfMappings = ({ mapped, resident }) => [
  ...viewIfAny("Mapped", mapped, "Bytes taken by mmap or sbrk and not given back", "exact"),
  ...viewIfAny("Mapped and resident", resident, "The resident bytes of mappings", "exact"),
];

/** @type {(stacks: Stacks) => FlameView[]} */
function viewsOfStacks({ flames }) {
  const source = variable("heapledger_stacks") === "all" ?
    "from every block" : "estimated from a sample of the blocks";
  return [
    flameView("Live", flames.live, "Live bytes at the end", source),
    flameView("At the peak", flames.peak, isTree ?
      "Live bytes at the highest peak of one process, or at the end if that is more" :
      "Live bytes at the peak", source),
    flameView("Allocated", flames.allocated, "Bytes allocated, whether freed or not", source),
    ...viewIfAny("Inherited", flames.inherited, "Bytes still held from before the fork", source),
  ];
}

/** @type {() => HTMLElement} */
const explainNoStacks = () => note("There are no call stacks",
  `: ${recording.why_no_stacks || "no block was sampled"}.`,
  ...(variable("jemalloc_profiling") === "ON" ? [" For those of jemalloc, run ",
    code(`heapledger profile ${recording.last.pid} flush`), " while recording."] : []));

/** @type {() => string | undefined} the view to open at, if the heap's own blocks say little */
function findTellingFlame() {
  if (tellingGrowth) return tellingGrowth[0].kind === "mapping" ? "Mapped" : undefined;
  return Number(globalRow(recording.last).inherited_bytes) > peakBytes ? "Inherited" : undefined;
}

function showFlame() {
  const { profiles, stacks, mappings } = recording;
  const views = [
    ...(stacks ? viewsOfStacks(stacks) : []),
    ...profiles.map((profile, position) => ({
      label: `${position ? "Fullest" : "Newest"} profile, ${formatProfileTime(profile)}`,
      draw: () => drawProfile(profile),
    })),
    ...(mappings ? viewsOfMappings(mappings) : []),
  ];
  if (views.length === 0) {
    fill(byId("flame"), explainNoStacks());
    return;
  }
  const body = html("div");
  const telling = views.findIndex(({ label }) => label === findTellingFlame());
  const first = telling >= 0 ? telling :
    stacks ? Number(hasFreedMost) : hasCleanedUp ? Math.max(profiles.length - 1, 0) : 0;
  /** @type {(position: number) => void} */
  const show = (position) => fill(body, ...views[position].draw());

  fill(byId("flame"), views.length > 1 &&
    html("div", { class: "title" }, choice(views.map((view) => view.label), first, show)), body,
  !stacks && profiles.length === 0 && explainNoStacks());
  show(first);
}
