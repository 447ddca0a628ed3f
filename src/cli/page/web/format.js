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
 * The unit of time is never longer than what was watched, so a rate is no forecast.
 * @type {(bytes: number, ms: number) => string}
 */
function formatRate(bytes, ms) {
  const [unit, name] = ms >= HOUR ? [HOUR, "h"] : ms >= MINUTE ? [MINUTE, "min"] : [SECOND, "s"];
  return `${formatBytes((bytes * unit) / ms)}/${name}`;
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
const usesClock = timeline.time_ms[wholeSpan.last] >= 10 * MINUTE;

/** @type {(elapsed: number) => string} */
function formatMoment(elapsed) {
  if (!usesClock) return formatDuration(elapsed);
  const day = timeline.time_ms[wholeSpan.last] > 12 * HOUR;
  return formatClock(elapsed, {
    ...(day ? { day: "numeric", month: "short" } : { second: "2-digit" }),
    hour: "2-digit",
    minute: "2-digit",
  });
}

/**
 * Spells out control characters, and those that turn the text around them.
 * @type {(name: Row[string] | null) => string}
 */
function formatName(name) {
  if (name === undefined || name === null || name === "") return UNKNOWN;
  return String(name).replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}
