// Call stacks as a flame graph, with callers above what they call.

const FLAME_ROW_PIXELS = 20;
const FLAME_LEAST_SHARE = 1 / 1000; // narrower frames appear on zooming in
const MOST_FOUND = 6;

/**
 * @typedef {{name: string, value: number, parent: Call | null, children: Map<string, Call>}} Call
 */

/** @type {(flame: Flame) => Call} */
function buildCalls(flame) {
  /** @type {Call} */
  const root = { name: "all", value: 0, parent: null, children: new Map() };
  /** @type {(value: number, names: string[]) => void} */
  const add = (value, names) => {
    let call = root;
    root.value += value;
    for (const name of names) {
      const child = call.children.get(name) ||
        { name, value: 0, parent: call, children: new Map() };
      call.children.set(name, child);
      child.value += value;
      call = child;
    }
  };
  const names = flame.names.map(formatName);
  for (const [value, ...frames] of flame.stacks) add(value, frames.map((frame) => names[frame]));
  if (flame.omitted) add(flame.omitted, ["(smaller stacks)"]);
  return root;
}

/**
 * What a search finds, without counting a call again inside one that matches.
 * @type {(call: Call, text: string) => Call[]}
 */
const matchingCalls = (call, text) => (call.parent && call.name.toLowerCase().includes(text) ?
  [call] : [...call.children.values()].flatMap((child) => matchingCalls(child, text)));

/** @type {(name: string) => number} a warm hue that a name keeps wherever it appears */
const hueOf = (name) =>
  12 + [...name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 37, 0);

class FlameGraph {
  /**
   * @param {Flame} flame
   * @param {(value: number) => string} format
   */
  constructor(flame, format) {
    this.format = format;
    this.root = buildCalls(flame);
    this.focus = this.root;
    this.search = "";
    /** @type {Call[]} */
    this.found = [];
    this.results = html("div", { class: "results" });
    this.graph = html("div", { class: "flame" });
    this.status = html("p", { class: "status" });
    this.graph.addEventListener("pointerleave", () => this.showSummary());
    this.nodes = [
      html("div", { class: "title" }, this.status, searchBox("Find a function", (text) => {
        this.search = text;
        this.found = text ? matchingCalls(this.root, text).sort((a, b) => b.value - a.value) : [];
        this.showFound();
        this.draw();
      })),
      this.results,
      this.graph,
    ];
    this.draw();
  }

  /** @type {(value: number) => string} */
  amount(value) {
    return `${this.format(value)}, ${formatShare(value, this.root.value)}`;
  }

  /** A call may be too narrow to be drawn, so each result is a button that zooms to it. */
  showFound() {
    fill(this.results, ...this.found.slice(0, MOST_FOUND).map((call) =>
      button({ class: "plain" }, () => {
        this.focus = call;
        this.draw();
      }, `${this.format(call.value)}: ${call.name} < ${(call.parent || call).name}`)));
  }

  showSummary() {
    const found = this.found.reduce((sum, call) => sum + call.value, 0);
    fill(this.status, this.search ?
      `${this.amount(found)} under the frames found` :
      `${this.amount(this.focus.value)}: ${this.focus.name}`);
  }

  /** @type {(call: Call, depth: number, left: number, share: number) => HTMLElement} */
  box(call, depth, left, share) {
    const text = `${this.amount(call.value)}: ${call.name}`;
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
      const share = call.value / this.focus.value;
      if (share < FLAME_LEAST_SHARE) return;
      this.graph.append(this.box(call, depth, left, share));
      deepest = Math.max(deepest, depth);
      let next = left;
      for (const child of [...call.children.values()].sort((a, b) => b.value - a.value)) {
        place(child, depth + 1, next);
        next += child.value / this.focus.value;
      }
    };
    fill(this.graph, ...callers.map((call, depth) => this.box(call, depth, 0, 1)));
    place(this.focus, callers.length, 0);
    this.graph.style.height = `${(deepest + 1) * FLAME_ROW_PIXELS}px`;
    this.showSummary();
  }
}

/** @type {(view: FlameView) => Child[]} */
function drawFlame({ flame, meaning, counts_blocks: countsBlocks }) {
  if (!flame || flame.stacks.length === 0) {
    return [note(formatName(meaning),
      `: ${flame ? "none were sampled" : "it could not be read"}.`)];
  }
  const format = countsBlocks ? (/** @type {number} */ count) => formatCounted(count, "block") :
    formatBytes;
  return [...new FlameGraph(flame, format).nodes,
    note(`${formatName(meaning)}. Callers are above. Click a frame to zoom.`)];
}

function showFlame() {
  const { flames, first_flame: first, why_no_stacks: whyNot } = recording;
  const body = html("div");
  /** @type {(position: number) => void} */
  const show = (position) => fill(body, ...drawFlame(flames[position]));

  fill(byId("flame"), flames.length > 1 &&
    html("div", { class: "title" },
      choice(flames.map((one) => formatName(one.label)), first, show)),
  body, whyNot !== null && note(`There are no call stacks: ${whyNot}.`));
  if (flames.length > 0) show(first);
}
