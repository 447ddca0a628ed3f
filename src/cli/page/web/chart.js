// A stacked chart of one dimension. Its legend shows the figures of the sample under the pointer.

/**
 * What the charts share: pointing at one, or zooming it, moves them all.
 * @typedef {{point: (sample: number | null) => void, zoom: (span: Span) => void}} ChartActions
 * @typedef {{name: string, bytes: Values, kind: string}} Line
 */

/** @type {Line[]} */
const TOTAL_LINES = [
  { name: "resident (RSS)", bytes: timeline.resident, kind: "resident" },
  { name: "peak so far", bytes: timeline.high, kind: "high" },
].filter((line) => highestOf(line.bytes) > 0);

/** @type {(span: Span) => number} the sample that a legend shows unasked */
function restingSample({ first, last }) {
  if (!hasCleanedUp || last !== wholeSpan.last) return last;
  return timeline.live.lastIndexOf(highestOf(timeline.live.slice(first)));
}

class Chart {
  /**
   * @param {Dimension} dimension
   * @param {Line[]} lines
   * @param {ChartActions} actions
   */
  constructor(dimension, lines, actions) {
    this.layers = layersOf(dimension);
    this.lines = lines;
    this.actions = actions;
    /** @type {Set<Series | Line>} */
    this.hidden = new Set();
    this.frame = frameOf(wholeSpan, 0, 0, 0);
    this.sample = wholeSpan.last;

    this.plot = html("div", {
      class: "plot", tabindex: 0, role: "img",
      "aria-label": `Live bytes by ${dimension}. The arrow keys move through the samples.`,
    });
    this.cursor = svg("line", { class: "cursor" });
    this.selection = svg("rect", { class: "selection" });
    this.moment = html("span");
    this.total = html("b");
    this.entries = [...this.layers, ...lines].map((one) => this.legendEntry(one));
    this.node = html("figure", { class: "chart", id: `chart-${dimension}` },
      html("figcaption", {}, `By ${dimension}`),
      this.plot,
      html("div", { class: "legend" },
        html("div", { class: "total" }, this.moment, this.total),
        ...this.entries.map((entry) => entry.node)));
    this.followPointer();
    this.followKeys();
  }

  /** @param {Series | Line} series */
  legendEntry(series) {
    const value = html("span", { class: "value" });
    const isLine = "kind" in series;
    const toggle = () => {
      if (!this.hidden.delete(series)) this.hidden.add(series);
      node.setAttribute("aria-pressed", String(!this.hidden.has(series)));
      this.draw(this.frame.span);
    };
    const node = button({ "aria-pressed": true }, toggle,
      isLine ? swatch("var(--text)", series.kind) : swatch(series.colour),
      nameTag(series.name),
      !isLine && keptGrowth(series) > 0 && html("span", { class: "badge" }, "grew"),
      value);
    return { node, value, bytes: series.bytes };
  }

  /** @param {Span} span */
  draw(span) {
    // A layer shakes all those above it, so the calmest lie lowest and a leak is a clean wedge.
    const layers = this.layers.filter((one) => !this.hidden.has(one))
      .sort((a, b) => movementOf(a.bytes) - movementOf(b.bytes));
    const lines = this.lines.filter((one) => !this.hidden.has(one));
    const edges = stackLayers(layers);
    const most = Math.max(...[edges[layers.length], ...lines.map((line) => line.bytes)]
      .map((values) => highestOf(values.slice(span.first, span.last + 1))));
    const frame = frameOf(span, this.plot.clientWidth, this.plot.clientHeight, most);

    this.frame = frame;
    fill(this.plot, svg("svg", {},
      ...drawByteAxis(frame),
      ...drawTimeAxis(frame),
      ...layers.map((layer, i) => drawArea(frame, edges[i], edges[i + 1], layer.colour)),
      ...lines.map((line) => drawLine(frame, line.bytes, line.kind)),
      ...(lines.some((line) => line.kind === "high") ? drawPeak(frame) : []),
      this.selection,
      this.cursor));
    this.point(null);
  }

  /** @param {number | null} sample null to take the cursor away */
  point(sample) {
    this.sample = sample === null ? restingSample(this.frame.span) : sample;
    const time = timeline.time_ms[this.sample];
    const x = this.frame.x(time);
    const { top, bottom } = this.frame;
    const visibility = sample === null ? "hidden" : "visible";

    furnish(this.cursor, { x1: x, x2: x, y1: top, y2: bottom, visibility }, []);
    fill(this.moment, `live at ${formatMoment(time)}`);
    fill(this.total, formatBytes(timeline.live[this.sample]));
    for (const entry of this.entries) fill(entry.value, formatBytes(entry.bytes[this.sample]));
  }

  /** @param {PointerEvent} event */
  sampleAt(event) {
    const x = event.clientX - this.plot.getBoundingClientRect().left;
    /** @type {(sample: number) => number} */
    const distance = (sample) => Math.abs(this.frame.x(timeline.time_ms[sample]) - x);
    let best = this.frame.span.first;
    for (let i = best; i <= this.frame.span.last; i++) if (distance(i) <= distance(best)) best = i;
    return best;
  }

  /** @param {Span | null} span */
  select(span) {
    const [from, to] = span ?
      [span.first, span.last].map((sample) => this.frame.x(timeline.time_ms[sample])) : [0, 0];
    const { top, bottom } = this.frame;
    furnish(this.selection, { x: from, width: to - from, y: top, height: bottom - top }, []);
  }

  followPointer() {
    /** @type {{sample: number, x: number} | null} */
    let press = null;
    /** @type {(event: PointerEvent) => Span | null} */
    const dragged = (event) => {
      if (!press || Math.abs(event.clientX - press.x) < 5) return null;
      const [first, last] = [press.sample, this.sampleAt(event)].sort((a, b) => a - b);
      return first < last ? { first, last } : null;
    };
    const release = () => {
      press = null;
      this.select(null);
      this.actions.point(null);
    };
    this.plot.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      press = { sample: this.sampleAt(event), x: event.clientX };
      this.plot.setPointerCapture(event.pointerId);
    });
    this.plot.addEventListener("pointermove", (event) => {
      this.select(dragged(event));
      this.actions.point(this.sampleAt(event));
    });
    this.plot.addEventListener("pointerup", (event) => {
      const span = dragged(event);
      release();
      if (span) this.actions.zoom(span);
    });
    this.plot.addEventListener("pointerleave", release);
    this.plot.addEventListener("pointercancel", release);
    this.plot.addEventListener("dblclick", () => this.actions.zoom(wholeSpan));
  }

  followKeys() {
    this.plot.addEventListener("keydown", (event) => {
      const { first, last } = this.frame.span;
      const sample = new Map([
        ["ArrowLeft", this.sample - 1], ["ArrowRight", this.sample + 1],
        ["Home", first], ["End", last],
      ]).get(event.key);
      if (sample === undefined) return;
      event.preventDefault();
      this.actions.point(Math.min(Math.max(sample, first), last));
    });
  }
}

/** @type {(onZoom: (span: Span) => void) => void} */
function showCharts(onZoom) {
  /** @type {ChartActions} */
  const actions = {
    point: (sample) => charts.forEach((chart) => chart.point(sample)),
    zoom(span) {
      const isWhole = span.first === wholeSpan.first && span.last === wholeSpan.last;
      charts.forEach((chart) => chart.draw(span));
      fill(byId("zoom"), isWhole ?
        note("Drag to zoom. Click a name to hide it.") :
        button({ class: "plain" }, () => actions.zoom(wholeSpan), "Show the whole recording"));
      onZoom(span);
    },
  };
  const charts = [new Chart("pool", TOTAL_LINES, actions), new Chart("event", [], actions)];

  if (highestOf(timeline.live) === 0) {
    fill(byId("charts"), note("No sample had any."));
    onZoom(wholeSpan);
    return;
  }
  if (hasAccounts) charts.push(new Chart("account", [], actions));
  fill(byId("charts"), ...charts.map((chart) => chart.node));
  actions.zoom(wholeSpan);
  for (const chart of charts) {
    new ResizeObserver(() => chart.draw(chart.frame.span)).observe(chart.plot);
  }
}
