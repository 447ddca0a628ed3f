// What grew steadily: the sentence at the top of the page, and the table.

const MOST_FINDINGS = 5; // of each kind

/** @typedef {{kind: string, series: Series, trend: Trend}} Finding */

/** @type {(dimension: Dimension, span: Span) => Finding[]} */
const findGrowers = (dimension, span) => seriesBy[dimension].flatMap((series) => {
  const trend = findTrend(series.bytes, span);
  return trend ? [{ kind: dimension, series, trend }] : [];
}).sort((a, b) => compareTrends(a.trend, b.trend));

/** @type {(kind: string, name: string, bytes: Values, span: Span) => Finding[]} */
function findGrowthOf(kind, name, bytes, span) {
  const trend = findTrend(bytes, span);
  const series = { name, keys: [], bytes, colour: "var(--text)", trend };
  return trend ? [{ kind, trend, series }] : [];
}

/**
 * Growth that no live block explains. Overhead grows with the heap, so this must outdo the heap.
 * @type {(span: Span) => Finding[]}
 */
function findResidentGrowth(span) {
  const beyond = timeline.resident.map((bytes, i) =>
    (bytes === null ? null : bytes - timeline.live[i]));
  /** @type {(time: number) => number} */
  const liveAt = (time) => timeline.live[timeline.time_ms.indexOf(time)];
  // The difference also rises while live bytes fall and the resident pages merely stay.
  if (!findTrend(timeline.resident, span)) return [];
  return findGrowthOf("resident", "beyond live blocks", beyond, span)
    .filter(({ trend }) => trend.bytes >= Math.max(MIB, liveAt(trend.to) - liveAt(trend.from)));
}

/**
 * For a pool, the event that makes up most of its growth, and the other way round.
 * @type {(finding: Finding, span: Span) => string | undefined}
 */
function findMainPart({ kind, series, trend }, span) {
  const key = ["pool", "event"].indexOf(kind);
  const part = key >= 0 && findGrowers("pool_event", span).find((one) =>
    one.series.keys[key] === series.name && one.trend.bytes > trend.bytes / 2 &&
    (one.trend.outcome === "freed") === (trend.outcome === "freed"));
  return part ? part.series.keys[1 - key] : undefined;
}

/** @type {(trend: Trend) => string} */
const formatPace = (trend) => formatRate(trend.bytes, trend.to - trend.from);

/** @type {(trend: Trend) => string} */
const formatEnd = (trend) =>
  (trend.outcome === "ongoing" ? "to the end" : `until ${formatMoment(trend.to)}`);

/** @type {(span: Span) => void} */
function showGrowth(span) {
  /** @type {Dimension[]} */
  const dimensions = hasAccounts ? ["pool", "event", "account"] : ["pool", "event"];
  const findings = [
    ...findGrowthOf("total", "live bytes", timeline.live, span),
    ...dimensions.flatMap((dimension) => findGrowers(dimension, span).slice(0, MOST_FINDINGS)),
    ...findResidentGrowth(span),
  ];
  const rows = findings.map((finding) => {
    const { kind, series, trend } = finding;
    const part = findMainPart(finding, span);
    return [
      html("span", { class: "kind" }, kind),
      nameTag(series.name),
      part !== undefined && nameTag(part),
      sparkline(series.bytes, span, series.colour),
      html("span", trend.outcome === "ongoing" ? { class: "badge" } : {},
        formatEnd(trend), trend.outcome === "freed" && ", then fell"),
      `+${formatBytes(trend.bytes)}`,
      formatPace(trend),
    ];
  });
  const [from, to] = [span.first, span.last].map((i) => formatMoment(timeline.time_ms[i]));

  if (!canFindTrend(span)) {
    fill(byId("growth"), note("There are too few samples to tell."));
    return;
  }
  fill(byId("growth"),
    rows.length > 0 &&
      grid(["", "Name", "Mostly in", "Course", "Grew", "Floor rose by", "Rate"], rows, 5),
    note(rows.length > 0 ? "Between " : "Nothing, between ", `${from} and ${to}. `,
      "Growth is steady when even the lowest values keep rising, as with a leak or a filling ",
      "cache. Bursts and single steps do not count."));
}

/** @type {(finding: Finding, others: number) => Child[]} */
function describeGrowth(finding, others) {
  const { kind, series, trend } = finding;
  const part = findMainPart(finding, wholeSpan);
  /** @type {Record<string, Child[]>} */
  const subjects = {
    pool: ["Pool ", nameTag(series.name)],
    event: ["Event ", nameTag(series.name)],
    total: ["The heap"],
    resident: ["Resident memory beyond the live blocks"],
  };
  return [
    html("strong", {}, ...subjects[kind],
      ` grew steadily ${formatEnd(trend)}, by ${formatPace(trend)}.`),
    html("span", {},
      `It gained ${formatBytes(trend.bytes)} in ${formatDuration(trend.to - trend.from)}`,
      ...(part === undefined ? [] : [", mostly in ", nameTag(part)]),
      kind === "resident" ? ": look for fragmentation, or for memory mapped without malloc." : ".",
      trend.outcome === "freed" && " Then it fell again.",
      others > 0 && ` ${formatCounted(others, `other ${kind}`)} did the same.`),
  ];
}

/** Names the narrowest thing that explains the most of the growth. */
function showVerdict() {
  const found = [
    findGrowers("pool", wholeSpan),
    findGrowers("event", wholeSpan),
    findGrowthOf("total", "", timeline.live, wholeSpan),
    findResidentGrowth(wholeSpan),
  ].filter((findings) => findings.length > 0);
  const kept = found.filter(([first]) => first.trend.outcome !== "freed");
  const kinds = kept.length > 0 ? kept : found;
  const most = Math.max(...kinds.map(([first]) => first.trend.bytes));
  const telling = kinds.find(([first]) => first.trend.bytes >= most / 3);
  const [holder] = (recording.highest || recording.last).tables.memory_summary_by_pool.rows;
  const total = liveBytes(globalRow(recording.highest || recording.last));

  if (telling) {
    byId("verdict").className = telling[0].trend.outcome;
    const alike = telling.filter((one) => one.trend.outcome === telling[0].trend.outcome);
    fill(byId("verdict"), ...describeGrowth(telling[0], alike.length - 1));
    return;
  }
  fill(byId("verdict"),
    html("strong", {}, canFindTrend(wholeSpan) ?
      "Nothing grew steadily." : "There are too few samples to tell what grows."),
    holder !== undefined && total > 0 && html("span", {},
      "At the highest sample, pool ", nameTag(holder.pool), " held the most: ",
      `${formatBytes(liveBytes(holder))}, or ${formatShare(liveBytes(holder), total)}.`));
}
