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

/** @type {(ns: Row[string]) => string} */
function formatLifetime(ns) {
  if (typeof ns !== "number") return UNKNOWN;
  return ns < 1e6 ? `${(ns / 1e3).toFixed(1)} µs` : formatDuration(ns / 1e6);
}

/**
 * The unit of time is never longer than the process has lived, so a rate is no forecast.
 * @type {(bytesPerSecond: number) => string}
 */
function formatRate(bytesPerSecond) {
  const ms = endTime - startTime;
  const [unit, name] = ms >= HOUR ? [HOUR, "h"] : ms >= MINUTE ? [MINUTE, "min"] : [SECOND, "s"];
  return `${formatBytes((bytesPerSecond * unit) / SECOND)}/${name}`;
}

/** @type {(curve: Curve, point: number) => string} a figure, or the bounds on it */
function formatPoint(curve, point) {
  const [low, high] = [curve.low[point], curve.high[point]].map(formatBytes);
  if (low === high) return low;
  const [number, unit] = low.split(" ");
  return `${high.endsWith(` ${unit}`) ? number : low} – ${high}`;
}

/** @type {(time: number, parts: Intl.DateTimeFormatOptions) => string} */
const formatClock = (time, parts) =>
  new Date(time).toLocaleString("en-GB", { ...parts, timeZone: "UTC" });

/** @type {(time: number) => string} */
const formatDate = (time) => formatClock(time, { dateStyle: "medium", timeStyle: "long" });

/** In a long recording, the time of day is what one looks up in the logs. */
const usesClock = endTime - startTime >= 10 * MINUTE;

/** @type {(time: number) => string} */
function formatMoment(time) {
  if (!usesClock) return formatDuration(Math.max(time - startTime, 0));
  const day = endTime - startTime > 12 * HOUR;
  return formatClock(time, {
    ...(day ? { day: "numeric", month: "short" } : { second: "2-digit" }),
    hour: "2-digit",
    minute: "2-digit",
  });
}

/** @type {(figure: string) => string} a figure of the heap, which light mode only estimates */
const roughly = (figure) => (recording.is_estimated ? `≈ ${figure}` : figure);

/** @type {(row: Row) => string} */
const formatSource = ({ file, line }) =>
  formatName(String(file).replace(/.*\//s, "")) + (line ? `:${line}` : "");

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
