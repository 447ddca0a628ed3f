// Tells steady growth from load, warm-up and noise. Load comes and goes, but a leak lifts the
// floor: so only the lowest value in each window of time counts.

const TREND_WINDOWS = 16;
const TREND_LEAST_STEPS = 5;
const TREND_LEAST_BYTES = 64 * KIB;

/**
 * @typedef {{time: number, bytes: number}} Floor
 * @typedef {"ongoing" | "levelled" | "freed"} Outcome
 * @typedef {{bytes: number, from: number, to: number, outcome: Outcome}} Trend
 */

/** @type {(values: Values, span: Span) => Floor[]} */
function floorsOf(values, span) {
  const start = timeline.time_ms[span.first];
  const length = timeline.time_ms[span.last] - start + 1;
  /** @type {Floor[]} */
  const floors = [];
  for (let i = span.first; i <= span.last; i++) {
    const [time, bytes] = [timeline.time_ms[i], values[i]];
    const window = Math.floor(((time - start) * TREND_WINDOWS) / length);
    if (bytes !== null && (!floors[window] || bytes < floors[window].bytes)) {
      floors[window] = { time, bytes };
    }
  }
  // What a program frees on its way out says nothing about how it ran.
  if (span.last === wholeSpan.last && recording.last.reason === "exit") {
    floors.splice(TREND_WINDOWS - 1);
  }
  return floors.filter(Boolean);
}

/**
 * Most steps rise, among them the first and the last; none is a jump, and little is given back.
 * @type {(floors: Floor[]) => boolean}
 */
function risesSteadily(floors) {
  const steps = floors.slice(1).map((floor, i) => floor.bytes - floors[i].bytes);
  const total = floors[steps.length].bytes - floors[0].bytes;
  const rising = steps.map((step) => step > total / steps.length / 5);
  const fallen = steps.reduce((sum, step) => sum + Math.max(-step, 0), 0);
  return total >= TREND_LEAST_BYTES && rising[0] && rising[steps.length - 1] &&
    rising.filter(Boolean).length >= 0.7 * steps.length &&
    Math.max(...steps) <= total / 2 && fallen <= total / 10;
}

/**
 * Larger first, but any growth that was kept comes before any that was freed.
 * @type {(a: Trend, b: Trend) => number}
 */
const compareTrends = (a, b) =>
  Number(a.outcome === "freed") - Number(b.outcome === "freed") || b.bytes - a.bytes;

/** @type {(values: Values, span: Span) => Trend | null} */
function findTrend(values, span) {
  const floors = floorsOf(values, span);
  const end = floors.length - 1;
  /** @type {Trend[]} */
  const trends = [];
  for (let first = 0; first < end; first++) {
    for (let last = first + TREND_LEAST_STEPS; last <= end; last++) {
      if (!risesSteadily(floors.slice(first, last + 1))) continue;
      const bytes = floors[last].bytes - floors[first].bytes;
      const isKept = floors[end].bytes - floors[first].bytes >= 0.9 * bytes;
      const outcome = !isKept ? "freed" : last >= end - 1 ? "ongoing" : "levelled";
      trends.push({ bytes, from: floors[first].time, to: floors[last].time, outcome });
    }
  }
  return trends.sort(compareTrends)[0] || null;
}

/** @type {(span: Span) => boolean} */
const canFindTrend = (span) => floorsOf(timeline.live, span).length > TREND_LEAST_STEPS;
