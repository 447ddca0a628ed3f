// Draws the axes, areas and lines of a chart.

const PLOT_MARGIN = { left: 62, right: 10, top: 20, bottom: 24 };
const TIME_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];

/**
 * @typedef {object} Area where the points of a span land, in pixels
 * @property {Span} span
 * @property {number} left
 * @property {number} right
 * @property {number} top
 * @property {number} bottom
 * @property {number} mostBytes
 * @property {(time: number) => number} x
 * @property {(bytes: number) => number} y
 */

/** @type {(span: Span, width: number, height: number, mostBytes: number) => Area} */
function areaOf(span, width, height, mostBytes) {
  const { left, top } = PLOT_MARGIN;
  const [right, bottom] = [width - PLOT_MARGIN.right, height - PLOT_MARGIN.bottom];
  const start = times[span.first];
  const length = times[span.last] - start;
  return {
    span, left, right, top, bottom, mostBytes,
    x: (time) => left + (right - left) * (length ? (time - start) / length : 0.5),
    y: (bytes) => bottom - ((bottom - top) * bytes) / Math.max(mostBytes, 1),
  };
}

/**
 * The points of a series as "x,y", but for those that are not known. A lone point is a bar.
 * @type {(area: Area, values: Values) => string[]}
 */
function pointsOf(area, values) {
  const { first, last } = area.span;
  const spread = times[first] === times[last] ? [-40, 40] : [0];
  return values.slice(first, last + 1).flatMap((bytes, i) => {
    if (bytes === null) return [];
    const [x, y] = [area.x(times[first + i]), area.y(bytes)];
    return spread.map((by) => `${(x + by).toFixed(1)},${y.toFixed(1)}`);
  });
}

/** @type {(area: Area) => SVGElement[]} */
function drawByteAxis(area) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(area.mostBytes / 6)));
  const marks = [];
  for (let bytes = 0; bytes <= area.mostBytes; bytes += step) {
    const y = Math.round(area.y(bytes)) + 0.5;
    marks.push(
      svg("line", { class: "rule", x1: area.left, x2: area.right, y1: y, y2: y }),
      svg("text", { x: area.left - 8, y: y + 4, "text-anchor": "end" },
        formatBytes(bytes).replace(/\.0+ /, " ")));
  }
  return marks;
}

/** @type {(time: number, step: number) => string} */
function formatTick(time, step) {
  if (!usesClock) return time > startTime ? formatMoment(time) : "0";
  const clock = formatClock(time, { timeStyle: step < MINUTE ? "medium" : "short" });
  return clock === "00:00" ? formatClock(time, { day: "numeric", month: "short" }) : clock;
}

/** @type {(area: Area) => SVGElement[]} */
function drawTimeAxis(area) {
  const [start, end] = [times[area.span.first], times[area.span.last]];
  const least = Math.max((end - start) / Math.max((area.right - area.left) / 80, 1),
    end - startTime > MINUTE ? SECOND : 10);
  const step = TIME_STEPS.find((one) => one >= least) || Math.ceil(least / DAY) * DAY;
  const origin = usesClock ? 0 : -startTime;
  const marks = [];
  for (let time = Math.ceil((origin + start) / step) * step - origin; time <= end; time += step) {
    const x = area.x(time);
    const anchor = x > area.right - 24 ? "end" : "middle";
    marks.push(
      svg("line", { class: "rule", x1: x, x2: x, y1: area.bottom, y2: area.bottom + 5 }),
      svg("text", { x, y: area.bottom + 18, "text-anchor": anchor }, formatTick(time, step)));
  }
  return marks;
}

/** @type {(layers: Curve[]) => number[][]} the upper edge of each layer, after one of zeros */
function stackLayers(layers) {
  const edges = [times.map(() => 0)];
  layers.forEach((layer, below) => {
    edges.push(edges[below].map((bytes, i) => bytes + Number(layer.low[i])));
  });
  return edges;
}

/** @type {(area: Area, lower: Values, upper: Values, colour: string) => SVGElement} */
function drawLayer(area, lower, upper, colour) {
  const outline = [...pointsOf(area, upper), ...pointsOf(area, lower).reverse()].join(" ");
  return svg("polygon", { class: "area", points: outline, style: `color:${colour}` });
}

/**
 * How high the total went within each epoch. It lies behind the areas.
 * @type {(area: Area, total: Curve) => SVGElement}
 */
function drawRange(area, total) {
  const bars = total.high.slice(area.span.first, area.span.last).map((high, i) => {
    const [from, to] = [0, 1].map((by) => area.x(times[area.span.first + i + by]));
    const right = Math.max(to, from + 1);
    return `M${from},${area.bottom}V${area.y(Number(high))}H${right}V${area.bottom}Z`;
  });
  return svg("path", { class: "range", d: bars.join("") });
}

/** @type {(area: Area, values: Values, kind: string) => SVGElement} */
const drawLine = (area, values, kind) =>
  svg("polyline", { class: `line ${kind}`, points: pointsOf(area, values).join(" ") });

/** @type {(area: Area) => SVGElement[]} */
function drawPeak(area) {
  const [x, y] = [area.x(peakTime), area.y(peakBytes)];
  const anchor = x > area.right - 50 ? "end" : x < area.left + 50 ? "start" : "middle";
  return [
    svg("circle", { class: "peak", cx: x, cy: y, r: 4 }),
    svg("text", { class: "peak", x, y: y - 9, "text-anchor": anchor },
      `peak ${formatBytes(peakBytes)}`),
  ];
}
