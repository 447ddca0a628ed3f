// The points in time that the charts share: the recorder's samples, and the epochs of the ledger's
// history wherever the recorder was not watching.

const LEAST_UNWATCHED_MS = 5000;

/**
 * A series at each point. Where only bounds are known, `bytes` lies between them, for drawing.
 * @typedef {{bytes: Values, bounds: (number[] | null)[]}} Curve
 * @typedef {{first: number, last: number}} Span positions of points, both included
 */

/** @type {{time: number, sample: number | null}[]} */
const points = (() => {
  const times = recording.timeline.time_ms;
  const [global] = recording.history.global;
  const starts = global ? global.time_ms.slice(0, -1) : [];
  // Thinning leaves gaps of its own in a long recording, but none as long as this.
  const leastGap = Math.max(LEAST_UNWATCHED_MS, times[times.length - 1] / 50);
  return times.flatMap((time, sample) => {
    const previous = sample ? times[sample - 1] : -Infinity;
    const unwatched = time - previous > leastGap ?
      starts.filter((start) => start > previous && start < time) : [];
    return [...unwatched.map((start) => ({ time: start, sample: null })), { time, sample }];
  });
})();

/** @type {Span} */
const wholeSpan = { first: 0, last: points.length - 1 };

/**
 * The line runs along the floor, from each epoch's low towards that of the next.
 * @type {(epochs: Epochs, time: number) => {bytes: number, bounds: number[]} | null}
 */
function readEpochs({ time_ms: times, low, high }, time) {
  if (time < times[0]) return null;
  let at = 0;
  while (at + 1 < low.length && times[at + 1] <= time) at++;
  const rise = at + 1 < low.length ? Math.max(Math.min(low[at + 1], high[at]) - low[at], 0) : 0;
  return {
    bytes: low[at] + (rise && (rise * (time - times[at])) / (times[at + 1] - times[at])),
    bounds: [low[at], high[at]],
  };
}

/**
 * @param {Values | undefined} samples
 * @param {Epochs} [epochs]
 * @returns {Curve}
 */
function curveOf(samples, epochs) {
  const values = points.map(({ time, sample }) => {
    const bytes = samples && sample !== null ? samples[sample] : null;
    return (bytes === null && epochs && readEpochs(epochs, time)) || { bytes, bounds: null };
  });
  return { bytes: values.map((one) => one.bytes), bounds: values.map((one) => one.bounds) };
}

const timeline = {
  time_ms: points.map((point) => point.time),
  live: curveOf(recording.timeline.live, recording.history.global[0]),
  high: curveOf(recording.timeline.high),
  resident: curveOf(recording.timeline.resident),
};
const [startTime, endTime] = [timeline.time_ms[0], timeline.time_ms[wholeSpan.last]];

/** NaN if it is not known. */
const peakTime = Math.min(elapsedAt(globalRow(recording.last).high_time), endTime);
