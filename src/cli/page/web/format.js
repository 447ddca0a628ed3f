// Numbers, times and names as people read them, in the same units as the text summary.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const KIB = 1024;
const MIB = 1024 * KIB;
const UNKNOWN = "–";

/** @type {(value: number, step: number, units: string[]) => string} */
function formatScaled(value, step, units) {
  let size = value / step;
  let unit = 0;
  for (; Math.abs(size) >= 999.5 && unit < units.length - 1; unit++) size /= step;
  const decimals = Math.abs(size) < 9.995 ? 2 : Math.abs(size) < 99.95 ? 1 : 0;
  return `${size.toFixed(decimals)} ${units[unit]}`;
}

/** @type {(bytes: Row[string] | null) => string} */
function formatBytes(bytes) {
  if (typeof bytes !== "number") return UNKNOWN;
  if (Math.abs(bytes) < KIB) return `${Math.round(bytes)} B`;
  return formatScaled(bytes, KIB, ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
}

/** @type {(count: Row[string]) => string} */
function formatCount(count) {
  if (typeof count !== "number") return UNKNOWN;
  if (Math.abs(count) < 1e7) return count.toLocaleString("en-US");
  return formatScaled(count, 1000, ["k", "M", "G", "T", "P", "E"]);
}

/** @type {(count: Row[string], noun: string) => string} */
const formatCounted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(part: number, whole: number) => string} */
function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 1 ? "<1%" : `${Math.round(percent)}%`;
}

/** @type {(ms: number) => string} */
function formatDuration(ms) {
  /** @type {(large: number, name: string, small: number, smallName: string) => string} */
  const inTwoUnits = (large, name, small, smallName) => {
    const rest = Math.floor((ms % large) / small);
    return `${Math.floor(ms / large)} ${name}${rest ? ` ${rest} ${smallName}` : ""}`;
  };
  if (ms > 0 && ms < SECOND) return `${Math.round(ms)} ms`;
  if (ms < MINUTE) return `${Number((ms / SECOND).toFixed(ms < 10 * SECOND ? 2 : 1))} s`;
  if (ms < HOUR) return inTwoUnits(MINUTE, "min", SECOND, "s");
  return ms < DAY ? inTwoUnits(HOUR, "h", MINUTE, "min") : inTwoUnits(DAY, "d", HOUR, "h");
}

/**
 * The unit of time is never longer than the growth has lasted, so a rate is no forecast.
 * @type {(trend: Trend) => string}
 */
function formatRate(trend) {
  const ms = endTime - trend.since_ms;
  const [unit, name] = ms >= HOUR ? [HOUR, "h"] : ms >= MINUTE ? [MINUTE, "min"] : [SECOND, "s"];
  return `${formatBytes((trend.bytes_per_second * unit) / SECOND)}/${name}`;
}

/** @type {(curve: Curve, point: number) => string} a figure, or the bounds on it */
function formatPoint({ bytes, bounds }, point) {
  const [low, high] = (bounds[point] || [bytes[point], bytes[point]]).map(formatBytes);
  if (low === high) return low;
  const [number, unit] = low.split(" ");
  return `${high.endsWith(` ${unit}`) ? number : low} – ${high}`;
}

/**
 * A moment of the recording by the reader's clock.
 * @type {(elapsed: number, parts: Intl.DateTimeFormatOptions) => string}
 */
const formatClock = (elapsed, parts) =>
  new Date(recording.start_unix_ms + elapsed).toLocaleString("en-GB", parts);

/** @type {(elapsed: number) => string} */
const formatDate = (elapsed) => formatClock(elapsed, { dateStyle: "medium", timeStyle: "long" });

/** In a long recording, the time of day is what one looks up in the logs. */
const usesClock = endTime - startTime >= 10 * MINUTE;

/** @type {(elapsed: number) => string} */
function formatMoment(elapsed) {
  if (!usesClock) return formatDuration(Math.max(elapsed - startTime, 0));
  const day = endTime - startTime > 12 * HOUR;
  return formatClock(elapsed, {
    ...(day ? { day: "numeric", month: "short" } : { second: "2-digit" }),
    hour: "2-digit",
    minute: "2-digit",
  });
}

/** @type {(stack: Stack) => string} */
const formatPool = ({ pool, thread }) => `${formatName(pool)}${thread ? ` (${thread})` : ""}`;

/** @type {(character: string) => string} */
function spellOut(character) {
  const code = Number(character.codePointAt(0)).toString(16);
  return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
}

/**
 * Spells out control characters, and those that change the direction of the text around them. A
 * name that would show nothing is put in quotes.
 * @type {(name: Row[string] | null) => string}
 */
function formatName(name) {
  if (name === undefined || name === null) return UNKNOWN;
  const text = String(name);
  if (/^[\s\p{Default_Ignorable_Code_Point}]*$/u.test(text)) {
    return `"${text.replace(/[^ ]/gu, spellOut)}"`;
  }
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, spellOut);
}
