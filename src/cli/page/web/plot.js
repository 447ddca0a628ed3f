// Draws the axes, areas and lines of a chart.

const PLOT_MARGIN = { left: 62, right: 10, top: 20, bottom: 24 };
const TIME_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];

/**
 * @typedef {object} Frame where the points of a span land, in pixels
 * @property {Span} span
 * @property {number} left
 * @property {number} right
 * @property {number} top
 * @property {number} bottom
 * @property {number} mostBytes
 * @property {(time: number) => number} x
 * @property {(bytes: number) => number} y
 */

/** @type {(span: Span, width: number, height: number, mostBytes: number) => Frame} */
function frameOf(span, width, height, mostBytes) {
  const { left, top } = PLOT_MARGIN;
  const [right, bottom] = [width - PLOT_MARGIN.right, height - PLOT_MARGIN.bottom];
  const start = timeline.time_ms[span.first];
  const length = timeline.time_ms[span.last] - start;
  return {
    span, left, right, top, bottom, mostBytes,
    x: (time) => left + (right - left) * (length ? (time - start) / length : 0.5),
    y: (bytes) => bottom - ((bottom - top) * bytes) / Math.max(mostBytes, 1),
  };
}

/**
 * The points of a series as "x,y", but for those that are not known. A lone sample is a bar.
 * @type {(frame: Frame, values: Values) => string[]}
 */
function pointsOf(frame, values) {
  const { first, last } = frame.span;
  const spread = timeline.time_ms[first] === timeline.time_ms[last] ? [-40, 40] : [0];
  return values.slice(first, last + 1).flatMap((bytes, i) => {
    if (bytes === null) return [];
    const [x, y] = [frame.x(timeline.time_ms[first + i]), frame.y(bytes)];
    return spread.map((by) => `${(x + by).toFixed(1)},${y.toFixed(1)}`);
  });
}

/** @type {(frame: Frame) => SVGElement[]} */
function drawByteAxis(frame) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(frame.mostBytes / 6)));
  const marks = [];
  for (let bytes = 0; bytes <= frame.mostBytes; bytes += step) {
    const y = Math.round(frame.y(bytes)) + 0.5;
    marks.push(
      svg("line", { class: "rule", x1: frame.left, x2: frame.right, y1: y, y2: y }),
      svg("text", { x: frame.left - 8, y: y + 4, "text-anchor": "end" },
        formatBytes(bytes).replace(/\.0+ /, " ")));
  }
  return marks;
}

/** @type {(elapsed: number, step: number) => string} */
function formatTick(elapsed, step) {
  if (!usesClock) return elapsed > startTime ? formatMoment(elapsed) : "0";
  const time = formatClock(elapsed, { timeStyle: step < MINUTE ? "medium" : "short" });
  return time === "00:00" ? formatClock(elapsed, { day: "numeric", month: "short" }) : time;
}

/** @type {(frame: Frame) => SVGElement[]} */
function drawTimeAxis(frame) {
  const [start, end] = [timeline.time_ms[frame.span.first], timeline.time_ms[frame.span.last]];
  const least = Math.max((end - start) / Math.max((frame.right - frame.left) / 80, 1),
    end - startTime > MINUTE ? SECOND : 10);
  const step = TIME_STEPS.find((one) => one >= least) || Math.ceil(least / DAY) * DAY;
  const zone = new Date(recording.start_unix_ms).getTimezoneOffset() * MINUTE;
  const origin = usesClock ? recording.start_unix_ms - zone : -startTime;
  const marks = [];
  for (let time = Math.ceil((origin + start) / step) * step - origin; time <= end; time += step) {
    const x = frame.x(time);
    const anchor = x > frame.right - 24 ? "end" : "middle";
    marks.push(
      svg("line", { class: "rule", x1: x, x2: x, y1: frame.bottom, y2: frame.bottom + 5 }),
      svg("text", { x, y: frame.bottom + 18, "text-anchor": anchor }, formatTick(time, step)));
  }
  return marks;
}

/** @type {(layers: Series[]) => number[][]} the upper edge of each layer, after one of zeros */
function stackLayers(layers) {
  const edges = [points.map(() => 0)];
  layers.forEach((layer, below) => {
    edges.push(edges[below].map((bytes, i) => bytes + Number(layer.bytes[i])));
  });
  return edges;
}

/** @type {(frame: Frame, lower: Values, upper: Values, colour: string) => SVGElement} */
function drawArea(frame, lower, upper, colour) {
  const outline = [...pointsOf(frame, upper), ...pointsOf(frame, lower).reverse()].join(" ");
  return svg("polygon", { class: "area", points: outline, style: `color:${colour}` });
}

/**
 * The total, and how high it went within each epoch of the history. It lies behind the areas.
 * @type {(frame: Frame) => SVGElement}
 */
function drawRange(frame) {
  const bars = timeline.live.bounds.slice(frame.span.first, frame.span.last).map((bounds, i) => {
    const [from, to] = [0, 1].map((by) => frame.x(timeline.time_ms[frame.span.first + i + by]));
    return bounds ?
      `M${from},${frame.bottom}V${frame.y(bounds[1])}H${Math.max(to, from + 1)}V${frame.bottom}Z` :
      "";
  });
  const total = pointsOf(frame, timeline.live.bytes).join(" ");
  const area = `M${frame.left},${frame.bottom} ${total} ${frame.right},${frame.bottom}Z`;
  return svg("path", { class: "range", d: `${points.length > 1 ? area : ""}${bars.join("")}` });
}

/** @type {(frame: Frame, values: Values, kind: string) => SVGElement} */
const drawLine = (frame, values, kind) =>
  svg("polyline", { class: `line ${kind}`, points: pointsOf(frame, values).join(" ") });

/**
 * The ledger knows the peak even if it fell between two samples.
 * @type {(frame: Frame) => SVGElement[]}
 */
function drawPeak(frame) {
  const [x, y] = [frame.x(peakTime), frame.y(peakBytes)];
  const anchor = x > frame.right - 50 ? "end" : x < frame.left + 50 ? "start" : "middle";
  return [
    svg("circle", { class: "peak", cx: x, cy: y, r: 4 }),
    svg("text", { class: "peak", x, y: y - 9, "text-anchor": anchor },
      `peak ${formatBytes(peakBytes)}`),
  ];
}

/**
 * A small line without axes, from its own lowest value to its highest.
 * @type {(values: Values, span: Span, colour: string) => SVGElement}
 */
function sparkline(values, span, colour) {
  const known = values.slice(span.first, span.last + 1).filter((one) => one !== null).map(Number);
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const [start, end] = [timeline.time_ms[span.first], timeline.time_ms[span.last]];
  const line = pointsOf({
    ...frameOf(span, 0, 0, most),
    x: (time) => 1 + (118 * (time - start)) / (end - start),
    y: (bytes) => 22 - (20 * (bytes - least)) / (most - least || 1),
  }, values).join(" ");
  return svg("svg", { width: 120, height: 24, "aria-hidden": true },
    svg("polyline", { class: "line", points: line, style: `color:${colour}` }));
}
