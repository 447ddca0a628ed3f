// A stacked chart of one dimension. Its legend shows the figures of the point under the pointer.

/**
 * What the charts share: pointing at one, or zooming it, moves them all.
 * @typedef {{point: (point: number | null) => void, zoom: (span: Span) => void}} ChartActions
 * @typedef {Curve & {name: string, kind: string}} Line
 */

/** @type {Line[]} */
const TOTAL_LINES = [
  { name: `resident (${isTree ? "PSS" : "RSS"})`, ...timeline.resident, kind: "resident" },
  { name: "peak so far", ...timeline.high, kind: "high" },
].filter((line) => highestOf(line.bytes) > 0 && !(isTree && line.kind === "high"));

/** @type {(span: Span) => number} the point that a legend shows unasked */
function restingPoint({ first, last }) {
  if (!hasCleanedUp || last !== wholeSpan.last) return last;
  return timeline.live.bytes.lastIndexOf(highestOf(timeline.live.bytes.slice(first)));
}

/** @type {Partial<Record<Dimension, string>>} */
const CHART_TITLES =
  { stack: "By call stack", mapping: "Outside the heap: mappings by call stack" };

class Chart {
  /**
   * @param {Dimension} dimension
   * @param {Line[]} lines
   * @param {ChartActions} actions
   */
  constructor(dimension, lines, actions) {
    this.dimension = dimension;
    this.layers = layersOf(dimension);
    this.lines = lines;
    this.actions = actions;
    /** @type {Set<Series | Line>} */
    this.hidden = new Set();
    this.frame = frameOf(wholeSpan, 0, 0, 0);
    this.position = wholeSpan.last;

    this.plot = html("div", {
      class: "plot", tabindex: 0, role: "img",
      "aria-label": `Bytes by ${dimension}. The arrow keys move through time.`,
    });
    this.cursor = svg("line", { class: "cursor" });
    this.selection = svg("rect", { class: "selection" });
    this.moment = html("span");
    this.total = html("b");
    this.entries = [...this.layers, ...lines].map((one) => this.legendEntry(one));
    this.node = html("figure", { class: "chart", id: `chart-${dimension}` },
      html("figcaption", {}, CHART_TITLES[dimension] || `By ${dimension}`),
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
      isLine ? nameTag(series.name) : seriesTag(series),
      !isLine && rateOf(series) > 0 && html("span", { class: "badge" }, "growing"),
      value);
    return { node, value, series };
  }

  /**
   * @param {Series | Line} series
   * @param {number} point
   */
  format(series, point) {
    if ("kind" in series) {
      // A process that has ended has no RSS, and the last one that was seen is what matters then.
      const hasEnded = point === wholeSpan.last && point > 0 && series.bytes[point] === null;
      return formatBytes(hasEnded ? series.bytes.filter(Boolean).pop() : series.bytes[point]);
    }
    const isEstimate = this.dimension === "stack" && variable("heapledger_stacks") !== "all";
    return `${isEstimate && series.bytes[point] ? "≈ " : ""}${formatPoint(series, point)}`;
  }

  /** @param {Span} span */
  draw(span) {
    // A layer shakes all those above it, so the calmest lie lowest and a leak is a clean wedge.
    const layers = this.layers.filter((one) => !this.hidden.has(one))
      .sort((a, b) => movementOf(a.bytes) - movementOf(b.bytes));
    const lines = this.lines.filter((one) => !this.hidden.has(one));
    const edges = stackLayers(layers);
    const showsTotal = this.dimension !== "mapping" && layers.length === this.layers.length;
    const showsPeak = lines.some((line) => line.kind === "high") &&
      peakTime >= timeline.time_ms[span.first] && peakTime <= timeline.time_ms[span.last];
    const tops = [edges[layers.length], ...lines.map((line) => line.bytes),
      showsTotal ? upperBounds(timeline.live) : []];
    const most = Math.max(showsPeak ? peakBytes : 0,
      ...tops.map((values) => highestOf(values.slice(span.first, span.last + 1))));
    const frame = frameOf(span, this.plot.clientWidth, this.plot.clientHeight, most);

    this.frame = frame;
    fill(this.plot, svg("svg", {},
      ...drawByteAxis(frame),
      ...drawTimeAxis(frame),
      showsTotal && drawRange(frame),
      ...layers.map((layer, i) => drawArea(frame, edges[i], edges[i + 1], layer.colour)),
      ...lines.map((line) => drawLine(frame, line.bytes, line.kind)),
      ...(showsPeak ? drawPeak(frame) : []),
      this.selection,
      this.cursor));
    this.point(null);
  }

  /** @param {number | null} point null to take the cursor away */
  point(point) {
    this.position = point === null ? restingPoint(this.frame.span) : point;
    const time = timeline.time_ms[this.position];
    const x = this.frame.x(time);
    const { top, bottom } = this.frame;
    const visibility = point === null ? "hidden" : "visible";

    update(this.cursor, { x1: x, x2: x, y1: top, y2: bottom, visibility }, []);
    const isMapped = this.dimension === "mapping";
    fill(this.moment, `${isMapped ? "mapped" : "live"} at ${formatMoment(time)}`);
    fill(this.total, isMapped ?
      formatBytes(this.layers.reduce((sum, one) => sum + Number(one.bytes[this.position]), 0)) :
      formatPoint(timeline.live, this.position));
    for (const entry of this.entries) fill(entry.value, this.format(entry.series, this.position));
  }

  /** @param {PointerEvent} event */
  pointAt(event) {
    const x = event.clientX - this.plot.getBoundingClientRect().left;
    /** @type {(point: number) => number} */
    const distance = (point) => Math.abs(this.frame.x(timeline.time_ms[point]) - x);
    let best = this.frame.span.first;
    for (let i = best; i <= this.frame.span.last; i++) if (distance(i) <= distance(best)) best = i;
    return best;
  }

  /** @param {Span | null} span */
  select(span) {
    const [from, to] = span ?
      [span.first, span.last].map((point) => this.frame.x(timeline.time_ms[point])) : [0, 0];
    const { top, bottom } = this.frame;
    update(this.selection, { x: from, width: to - from, y: top, height: bottom - top }, []);
  }

  followPointer() {
    /** @type {{point: number, x: number} | null} */
    let press = null;
    /** @type {(event: PointerEvent) => Span | null} */
    const dragged = (event) => {
      if (!press || Math.abs(event.clientX - press.x) < 5) return null;
      const [first, last] = [press.point, this.pointAt(event)].sort((a, b) => a - b);
      return first < last ? { first, last } : null;
    };
    /** @type {(event: PointerEvent) => void} */
    const release = (event) => {
      press = null;
      this.select(null);
      // A finger leaves the chart as soon as it is lifted, and its figures must stay readable.
      if (event.pointerType === "mouse") this.actions.point(null);
    };
    this.plot.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      press = { point: this.pointAt(event), x: event.clientX };
      this.plot.setPointerCapture(event.pointerId);
    });
    this.plot.addEventListener("pointermove", (event) => {
      this.select(dragged(event));
      this.actions.point(this.pointAt(event));
    });
    this.plot.addEventListener("pointerup", (event) => {
      const span = dragged(event);
      release(event);
      this.actions.point(this.pointAt(event));
      if (span) this.actions.zoom(span);
    });
    this.plot.addEventListener("pointerleave", release);
    this.plot.addEventListener("pointercancel", release);
    this.plot.addEventListener("dblclick", () => this.actions.zoom(wholeSpan));
  }

  followKeys() {
    this.plot.addEventListener("keydown", (event) => {
      const { first, last } = this.frame.span;
      const point = new Map([
        ["ArrowLeft", this.position - 1], ["ArrowRight", this.position + 1],
        ["Home", first], ["End", last],
      ]).get(event.key);
      if (point === undefined) return;
      event.preventDefault();
      this.actions.point(Math.min(Math.max(point, first), last));
    });
  }
}

function showCharts() {
  /** @type {ChartActions} */
  const actions = {
    point: (point) => charts.forEach((chart) => chart.point(point)),
    zoom(span) {
      const isWhole = span.first === wholeSpan.first && span.last === wholeSpan.last;
      const zoomOut = () => {
        actions.zoom(wholeSpan);
        charts[0].plot.focus({ preventScroll: true });
      };
      charts.forEach((chart) => chart.draw(span));
      fill(byId("zoom"), isWhole ?
        note("Drag to zoom. Click a name to hide it.") :
        button({ class: "plain" }, zoomOut, "Show the whole recording"));
    },
  };
  const charts = dimensions.map((one, i) => new Chart(one, i ? [] : TOTAL_LINES, actions));

  if (charts.length === 0) {
    fill(byId("charts"), note("No sample had any."));
    return;
  }
  fill(byId("charts"), ...charts.map((chart) => chart.node),
    recording.history.global.length > 0 && note(isTree ? "Processes, call" : "Call",
      " stacks, and any time when nothing was ",
      "recording, come from the ledger's history, which keeps a low and a high for each span of ",
      "time. The colours follow the lows, and the pale area reaches the highs of the total."));
  actions.zoom(wholeSpan);
  for (const chart of charts) {
    new ResizeObserver(() => chart.draw(chart.frame.span)).observe(chart.plot);
  }
}
