// The table of what grew. The verdicts are the command's: the page only ranks and shows them.

const MOST_FINDINGS = 5; // of each kind

/** @typedef {{kind: string, series: Series, trend: Trend}} Finding */

/** @type {(kind: string, list: Series[]) => Finding[]} */
const findingsOf = (kind, list) =>
  list.flatMap((series) => (series.trend ? [{ kind, series, trend: series.trend }] : []));

/**
 * Growth that no live block explains. Overhead grows with the heap, so this must outdo the heap.
 * @type {() => Finding[]}
 */
function findResidentGrowth() {
  const { live, resident, beyond_live: trend } = recording.timeline.trends;
  const bytes = timeline.resident.bytes.map((one, i) =>
    (one === null ? null : one - Number(timeline.live.bytes[i])));
  // The difference also rises while live bytes fall and the resident pages merely stay.
  if (resident.kind !== "growing" || trend.grown_bytes < MIB ||
    trend.bytes_per_second < live.bytes_per_second) return [];
  return findingsOf("resident",
    [{ ...timeline.resident, bytes, name: "beyond live blocks", colour: "var(--text)", trend }]);
}

/**
 * The sum of the mappings, which can grow while no one stack does.
 * @type {() => Finding[]}
 */
const findMappedGrowth = () => findingsOf("mapped", growersIn(recording.history.mapped)
  .filter(({ trend }) => trend.grown_bytes >= 4 * MIB)
  .map((sum) => ({ ...curveOf(undefined, sum), name: "mapped bytes", colour: "var(--text)",
    trend: sum.trend, growers: sum.growers })));

/**
 * The fitted line may rise past the last level if the growth has just slowed.
 * @type {(finding: Finding) => number}
 */
const gainOf = ({ series, trend }) =>
  Math.min(trend.grown_bytes, series.bytes[wholeSpan.last] || Infinity);

/**
 * Whether it has a fair share of the memory, and came to it well after the start, as a cache does.
 * @type {(series: Series) => boolean}
 */
const hasLevelledOff = ({ trend, bytes }) => trend !== undefined && trend.kind === "steady" &&
  trend.since_ms - startTime > (endTime - startTime) / 10 &&
  Number(bytes[wholeSpan.last]) - Number(bytes[0]) >
    Math.max(MIB, Number(timeline.live.bytes[wholeSpan.last]) / 10);

/**
 * For a stack its pool. For a pool, the event that has most of its growth, and the other way round.
 * @type {(finding: Finding) => string | undefined}
 */
function findMainPart({ kind, series, trend }) {
  if (series.stack) return formatPool(series.stack);
  const key = ["pool", "event"].indexOf(kind);
  const part = growersIn(recording.timeline.pool_event).find((one) =>
    one.keys[key] === series.name && rateOf(one) > trend.bytes_per_second / 2);
  return part && trend.kind === "growing" ? part.keys[1 - key] : undefined;
}

const whyGrowthIsUnknown = (totalSeries.trend || {}).kind === "unknown" &&
  (points.length > 1 || recording.history.global.length > 0 ?
    "The time is too short to tell what grows." : "One sample cannot tell what grows.");

/** @type {(finding: Finding) => Child[]} */
function growthCells(finding) {
  const { kind, series, trend } = finding;
  const part = findMainPart(finding);
  const isGrowing = trend.kind === "growing";
  return [
    html("span", { class: "kind" }, kind),
    seriesTag(series),
    part !== undefined && nameTag(part),
    sparkline(series.bytes, wholeSpan, series.colour),
    html("span", isGrowing ? { class: "badge" } : {}, trend.kind),
    trend.since_ms > startTime ? formatMoment(trend.since_ms) : "the start",
    isGrowing && `+${formatBytes(gainOf(finding))}`,
    isGrowing && formatRate(trend),
  ];
}

function showGrowth() {
  /** @type {(choose: (list: Series[]) => Series[]) => Finding[]} */
  const ofEachKind = (choose) => dimensions.flatMap((dimension) =>
    findingsOf(dimension, choose(seriesBy[dimension]).slice(0, MOST_FINDINGS)));
  const rows = [
    ...findingsOf("total", growersIn([totalSeries])),
    ...ofEachKind(growersIn),
    ...findMappedGrowth(),
    ...findResidentGrowth(),
    ...ofEachKind((list) => list.filter(hasLevelledOff)),
  ].map(growthCells);

  if (whyGrowthIsUnknown) {
    fill(byId("growth"), note(whyGrowthIsUnknown));
    return;
  }
  fill(byId("growth"),
    rows.length > 0 &&
      grid(["", "Name", "Mostly in", "Course", "Trend", "Since", "Floor rose by", "Rate"], rows, 6),
    note(rows.length === 0 && "Nothing was growing at the end. ",
      "A series is growing if even its lowest values were still rising at the end, as with a ",
      "leak. A filled cache, a queue that drains and a spike that has passed are steady."));
}
