// A stacked chart of one scope. Its legend shows the figures of the point under the pointer.

/**
 * What the charts share: pointing at one, or zooming it, moves them all.
 * @typedef {{point: (point: number | null) => void, zoom: (span: Span) => void}} ChartActions
 * @typedef {Curve & {colour: string}} Layer
 */

const OTHER_COLOUR = "var(--other)";

/** @type {(values: Values) => number} the sum of all its rises and falls */
const movementOf = (values) => values.map(Number)
  .reduce((sum, bytes, i, all) => sum + (i ? Math.abs(bytes - all[i - 1]) : 0), 0);

class Chart {
  /**
   * @param {ChartData} data
   * @param {boolean} isFirst so it also has RSS and the peak
   * @param {ChartActions} actions
   */
  constructor(data, isFirst, actions) {
    this.data = data;
    this.layers = data.layers.map((one, i) => ({ ...one, colour: `var(--series-${i})` }));
    if (data.rest) this.layers.push({ ...data.rest, colour: OTHER_COLOUR });
    this.lines = isFirst && recording.resident ?
      [{ ...recording.resident, colour: "var(--text)" }] : [];
    this.hasPeak = isFirst && !isTree && data.total.name === "live";
    this.actions = actions;
    /** @type {Set<Layer>} */
    this.hidden = new Set();
    this.area = areaOf(wholeSpan, 0, 0, 0);
    this.position = wholeSpan.last;

    this.plot = html("div", {
      class: "plot", tabindex: 0, role: "img",
      "aria-label": `${data.title}. The arrow keys move through time.`,
    });
    this.cursor = svg("line", { class: "cursor" });
    this.selection = svg("rect", { class: "selection" });
    this.moment = html("span");
    this.total = html("b");
    this.entries = [...this.layers, ...this.lines].map((one) => this.legendEntry(one));
    this.node = html("figure", { class: "chart", id: `chart-${data.scope}` },
      html("figcaption", {}, data.title),
      this.plot,
      html("div", { class: "legend" },
        html("div", { class: "total" }, this.moment, this.total),
        ...this.entries.map((entry) => entry.node)));
    this.followPointer();
    this.followKeys();
  }

  /** @param {Layer} curve */
  legendEntry(curve) {
    const value = html("span", { class: "value" });
    const isLine = this.lines.includes(curve);
    const toggle = () => {
      if (!this.hidden.delete(curve)) this.hidden.add(curve);
      node.setAttribute("aria-pressed", String(!this.hidden.has(curve)));
      this.draw(this.area.span);
    };
    const node = button({ "aria-pressed": true }, toggle,
      swatch(curve.colour, isLine ? "resident" : ""), nameTag(curve.name),
      Boolean(curve.is_growing) && html("span", { class: "badge" }, "growing"), value);
    return { node, value, curve, isEstimate: this.data.is_estimate && !isLine };
  }

  /** @param {Span} span */
  draw(span) {
    // A layer shakes all those above it, so the calmest lie lowest and a leak is a clean wedge.
    const layers = this.layers.filter((one) => !this.hidden.has(one))
      .sort((a, b) => movementOf(a.low) - movementOf(b.low));
    const lines = this.lines.filter((one) => !this.hidden.has(one));
    const edges = stackLayers(layers);
    const showsTotal = layers.length === this.layers.length;
    const showsPeak = this.hasPeak && showsTotal &&
      peakTime >= times[span.first] && peakTime <= times[span.last];
    const tops = [edges[layers.length], ...lines.map((line) => line.high),
      showsTotal ? this.data.total.high : []];
    const most = Math.max(showsPeak ? peakBytes : 0,
      ...tops.map((values) => highestOf(values.slice(span.first, span.last + 1))));
    const area = areaOf(span, this.plot.clientWidth, this.plot.clientHeight, most);

    this.area = area;
    fill(this.plot, svg("svg", {},
      ...drawByteAxis(area),
      ...drawTimeAxis(area),
      showsTotal && drawRange(area, this.data.total),
      ...layers.map((layer, i) => drawLayer(area, edges[i], edges[i + 1], layer.colour)),
      ...lines.map((line) => drawLine(area, line.high, "resident")),
      ...(showsPeak ? drawPeak(area) : []),
      this.selection,
      this.cursor));
    this.point(null);
  }

  /** @param {number | null} point null to take the cursor away */
  point(point) {
    const { first, last } = this.area.span;
    const resting = Math.min(Math.max(recording.resting_point, first), last);
    this.position = point === null ? resting : point;
    const x = this.area.x(times[this.position]);
    const { top, bottom } = this.area;
    const { total } = this.data;
    const visibility = point === null ? "hidden" : "visible";

    update(this.cursor, { x1: x, x2: x, y1: top, y2: bottom, visibility }, []);
    fill(this.moment, `${total.name} at ${formatMoment(times[this.position])}`);
    fill(this.total, total.name === "objects" && "≈ ",
      (total.name === "live" ? roughly : String)(formatPoint(total, this.position)));
    for (const { value, curve, isEstimate } of this.entries) {
      fill(value, isEstimate && Boolean(curve.high[this.position]) && "≈ ",
        formatPoint(curve, this.position));
    }
  }

  /** @param {PointerEvent} event */
  pointAt(event) {
    const x = event.clientX - this.plot.getBoundingClientRect().left;
    /** @type {(point: number) => number} */
    const distance = (point) => Math.abs(this.area.x(times[point]) - x);
    let best = this.area.span.first;
    for (let i = best; i <= this.area.span.last; i++) if (distance(i) <= distance(best)) best = i;
    return best;
  }

  /** @param {Span | null} span */
  select(span) {
    const [from, to] = span ?
      [span.first, span.last].map((point) => this.area.x(times[point])) : [0, 0];
    const { top, bottom } = this.area;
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
      const { first, last } = this.area.span;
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
  const charts = recording.charts.map((one, i) => new Chart(one, i === 0, actions));

  if (charts.length === 0) {
    fill(byId("charts"), note("It never held any memory."));
    return;
  }
  fill(byId("charts"), ...charts.map((chart) => chart.node),
    note("The ledger keeps a low and a high for each span of time, and older spans are longer. ",
      "The colours follow the lows, and the pale area reaches the highs of the total."));
  actions.zoom(wholeSpan);
  for (const chart of charts) {
    new ResizeObserver(() => chart.draw(chart.area.span)).observe(chart.plot);
  }
}
