// Passes numbers on as they were written, though a handler sees each as a plain double. Reading
// notes the spellings that a double loses, and writing puts them back where the value is unchanged.

/** Finds every number that would not be written back as it is, and a few that would. */
const DOUBTFUL = /(?:^|[:,[])\s*(?:-0(?![.\d])|-?(?:[\d.]{16}|[\d.]+[eE]|\d+\.\d*0(?!\d)|0\.0{6}))/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** A number that only its digits tell apart from another in the same message, as with two long ids. */
export class LongNumber extends Number {
  /** @param {string} text */
  constructor(text) {
    super(text);
    Object.defineProperty(this, "toString", { value: () => text });
  }
}

/** How the numbers of one JSON text were written. */
export class Spellings {
  /** The text's value, with the index in `#texts` in place of each number. */
  #shape;
  /** @type {string[]} */
  #texts = [];
  /** By a number's value, and then by its key. @type {Map<number, Map<string, string>>} */
  #byKey = new Map();
  /** @type {Map<number, string>} */
  #long = new Map();
  /** The doubles that stand for more than one number. @type {Set<number>} */
  #ambiguous = new Set();

  /** `undefined` if a double keeps every number of this valid JSON. @param {string} json */
  static of(json) {
    return DOUBTFUL.test(json) ? new Spellings(json) : undefined;
  }

  /** @param {string} json */
  constructor(json) {
    const indexed = replaceNumbers(json, (text) => String(this.#texts.push(text) - 1));
    /** @type {Map<number, string>} */
    const digits = new Map();
    this.#shape = JSON.parse(indexed);
    // Without recursion, so that no nesting is too deep.
    /** @type {[string, unknown][]} */
    const members = [["", this.#shape]];
    for (const [key, inner] of members) {
      if (typeof inner === "object") Object.entries(inner ?? {}).forEach((member) => members.push(member));
      if (typeof inner !== "number") continue;
      const text = this.#texts[inner];
      const value = Number(text);
      if ((digits.get(value) ?? digitsOf(text)) !== digitsOf(text)) this.#ambiguous.add(value);
      digits.set(value, digitsOf(text));
      if (isLong(text)) this.#long.set(value, text);
      this.#byKey.set(value, (this.#byKey.get(value) ?? new Map()).set(key, text));
    }
  }

  /**
   * Puts a `LongNumber` in place of each double whose digits could not be found again.
   * @param {unknown} value What `JSON.parse` has made of the text.
   * @param {unknown} shape
   * @returns {unknown}
   */
  protect(value, shape = this.#shape) {
    if (this.#ambiguous.size === 0) return value;
    if (typeof value === "number") {
      const text = this.#texts[Number(shape)];
      return this.#ambiguous.has(value) && isLong(text) ? new LongNumber(text) : value;
    }
    if (typeof value !== "object" || value === null) return value;
    for (const [key, inner] of Object.entries(value)) {
      Reflect.set(value, key, this.protect(inner, Reflect.get(Object(shape), key)));
    }
    return value;
  }

  /** Like `JSON.stringify`. @param {unknown} root */
  stringify(root) {
    /** What stood in the message where each object now stands. @type {Map<unknown, unknown>} */
    const places = new Map();
    /** @type {string[]} */
    const written = [];
    const shape = this.#shape;
    const spell = this.#spell.bind(this);
    const json = JSON.stringify(root, function (key, value) {
      const place = places.has(this) ? Reflect.get(Object(places.get(this)), key) : shape;
      if (typeof value !== "number" && !(value instanceof Number)) {
        if (typeof value === "object") places.set(value, place);
        return value;
      }
      written.push(value instanceof LongNumber ? String(value) : spell(value, key, place));
      return written.length - 1;
    });
    return json && replaceNumbers(json, (index) => written[Number(index)]);
  }

  /**
   * A number keeps its spelling in its old place, or under its old key. A long one keeps it anywhere.
   * @param {unknown} number
   * @param {string} key
   * @param {unknown} place
   */
  #spell(number, key, place) {
    const value = Number(number);
    const inPlace = typeof place === "number" ? this.#texts[place] : undefined;
    // An integer in the place of another number is more likely a result, and must not gain a fraction.
    const byKey = inPlace && Number.isSafeInteger(value) ? undefined : this.#byKey.get(value)?.get(key);
    // A clone of a `LongNumber` is still an object, though it has lost its digits.
    const mayBeLong = typeof number === "object" || !this.#ambiguous.has(value);
    const text = [inPlace, byKey, this.#long.get(value)].find(
      (text) => text !== undefined && Object.is(Number(text), value) && (mayBeLong || !isLong(text)),
    );
    return text ?? JSON.stringify(value);
  }
}

/** @type {(json: string, replace: (number: string) => string) => string} */
function replaceNumbers(json, replace) {
  return json.replace(STRING_OR_NUMBER, (token) => (token.startsWith('"') ? token : replace(token)));
}

/** Without its sign, point and exponent, or zeros at either end. @param {string} number */
function digitsOf(number) {
  const digits = number.replace(/[eE].*|[-.]/g, "");
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return digits.slice(0, end).replace(/^0+/, "");
}

/** Whether a double rounds it, to a value that a handler will not come upon by chance. @param {string} number */
function isLong(number) {
  const value = Number(number);
  const kept = digitsOf(String(value));
  return digitsOf(number) !== kept && (kept.length >= 15 || Math.abs(value) > Number.MAX_SAFE_INTEGER);
}
