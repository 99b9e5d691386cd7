// Numbers and times as people read them.

export const NONE = "–";
export const UNKNOWN = "unknown";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const share = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

/** @param {number | null | undefined} value */
export const count = (value) => (value == null ? NONE : whole.format(value));
/** @param {number | null | undefined} value */
export const compact = (value) => (value == null ? NONE : short.format(Math.round(value * 100) / 100));
/** @param {number} fraction */
export const percent = (fraction) => share.format(fraction);
/** Without separators, so it can be pasted into a command. @param {number | null | undefined} value */
export const offset = (value) => String(value ?? NONE);
/** @param {number} perSecond */
export const rate = (perSecond) => `${compact(perSecond)}/s`;
/** @param {number} amount @param {string} noun */
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
/** @param {number} at */
export const timeOfDay = (at) => (Number.isNaN(new Date(at).getTime()) ? NONE : clock.format(at));
/** @param {number} at */
export const dateAndTime = (at) => (Number.isNaN(new Date(at).getTime()) ? NONE : calendar.format(at));
/** The value of a `datetime-local` input as a time with its zone. @param {string} value */
export const isoTime = (value) => (Number.isNaN(Date.parse(value)) ? null : new Date(value).toISOString());

/** As the value of a `datetime-local` input. @param {number | null | undefined} at */
export function localTime(at) {
  if (at == null || Number.isNaN(at)) return "";
  const shifted = new Date(at - new Date(at).getTimezoneOffset() * 60_000);
  return shifted.toJSON()?.slice(0, 19).replace(/:00$/, "") ?? "";
}

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** @param {{ topic: string, partition: number }} partition */
export const place = ({ topic, partition }) => `${topic}/${partition}`;

/** @param {number} value @param {[number, string][]} units The smallest first. */
function scaled(value, units) {
  const [size, unit] = units.findLast(([size]) => value >= size) ?? units[0];
  return `${Number((value / size).toFixed(value / size < 10 ? 1 : 0))} ${unit}`;
}

/** @param {number} size */
export const bytes = (size) =>
  scaled(size, [
    [1, "B"],
    [2 ** 10, "KiB"],
    [2 ** 20, "MiB"],
    [2 ** 30, "GiB"],
  ]);

/** @param {number | null} ms */
export function duration(ms) {
  if (ms == null) return NONE;
  if (ms <= 0) return "0 ms";
  return scaled(ms, [
    [1e-3, "µs"],
    [1, "ms"],
    [1e3, "s"],
    [6e4, "min"],
    [36e5, "h"],
    [864e5, "d"],
  ]);
}

/** A length of time, in whole units. @param {number} ms */
export function age(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} d`;
}

/** @param {string[]} names */
export function some(names) {
  return names.length > 6 ? `${names.slice(0, 5).join(", ")} and ${count(names.length - 5)} more` : names.join(", ");
}

/** @template T @param {T[]} items @param {(item: T) => number} read */
export const sum = (items, read) => items.reduce((total, item) => total + read(item), 0);
