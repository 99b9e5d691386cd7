// Passes numbers on as they were written, though a handler sees each as a plain double. Reading
// notes the spellings that a double loses, and writing puts them back where the value is unchanged.

/** Finds each number that a double might not write back as it is, and a few strings that look like one. */
const ODD_NUMBER = /(?:^|[\s,:[])(?:-?(?:[\d.]{16}|[\d.]+[eE]|\d+\.\d*0(?!\d)|0\.0{6})|-0(?![.\d]))/;

/** Captures the text up to the next number, and the number. The limit keeps the stack for backtracking small. */
const NEXT_NUMBER = /([^"\d-]*(?:"[^"\\]*(?:\\.[^"\\]*)*"[^"\d-]*){0,256})([-\d][\d.eE+-]*)?/y;

/** A number that only its digits tell apart from another in the same message, as with two long ids. */
export class LongNumber extends Number {
  /** @param {string} text */
  constructor(text) {
    super(text);
    Object.defineProperty(this, "toString", { value: () => text });
  }
}

/**
 * Tells whether valid JSON, given as bytes and as text, needs `Spellings`.
 * @type {(bytes: Uint8Array, json: string) => unknown}
 */
export let hasOddNumber = (_, json) => ODD_NUMBER.test(json);

/** In the engine, `entry.js` supplies a quicker search. @param {typeof hasOddNumber} search */
export function searchWith(search) {
  hasOddNumber = search;
}

/**
 * How the numbers of other JSON texts were written.
 * @typedef {object} OtherSpellings
 * @property {Set<number>} odd The values of which some spelling is not a double's own.
 * @property {(value: number, holder: object, key: string) => string | undefined} certain For a number that can only have come from there.
 * @property {(value: number, key: string) => string | undefined} likely For one that stands under a key that it had there.
 */

/** How the numbers of one JSON text were written. */
export class Spellings {
  /** The text's value, with the index in `#texts` in place of each number. */
  #shape;
  /** @type {string[]} */
  #texts = [];
  /** The values of which some spelling is not a double's own. No other number needs a look. @type {Set<number>} */
  #odd = new Set();
  /** By a number's value, and then by its key. Made when first needed. @type {Map<number, Map<string, string>> | undefined} */
  #byKey;
  /** @type {Map<number, string>} */
  #long = new Map();
  /** The doubles that stand for more than one number. @type {Set<number>} */
  #ambiguous = new Set();

  /** @param {string} json */
  constructor(json) {
    const texts = this.#texts;
    const odd = this.#odd;
    let indexed = "";
    NEXT_NUMBER.lastIndex = 0;
    while (NEXT_NUMBER.lastIndex < json.length) {
      const found = /** @type {RegExpExecArray} */ (NEXT_NUMBER.exec(json));
      const text = found[2];
      indexed += found[1];
      if (text === undefined) continue;
      indexed += texts.push(text) - 1;
      const value = +text;
      if (`${value}` === text) continue;
      odd.add(value);
      if (isLong(text)) this.#long.set(value, text);
    }
    this.#shape = JSON.parse(indexed);
    if (this.#long.size > 0) this.#findAmbiguous();
  }

  /** Each number, as it was written. @returns {readonly string[]} */
  get texts() {
    return this.#texts;
  }

  #findAmbiguous() {
    for (const text of this.#texts) {
      const long = this.#long.get(+text);
      if (long !== undefined && long !== text && digitsOf(long) !== digitsOf(text)) this.#ambiguous.add(+text);
    }
  }

  #indexByKey() {
    /** @type {Map<number, Map<string, string>>} */
    const byKey = new Map();
    // Without recursion, so that no nesting is too deep.
    /** @type {[string, unknown][]} */
    const members = [["", this.#shape]];
    for (const [key, inner] of members) {
      if (typeof inner === "object") Object.entries(inner ?? {}).forEach((member) => members.push(member));
      if (typeof inner !== "number") continue;
      const text = this.#texts[inner];
      byKey.set(+text, (byKey.get(+text) ?? new Map()).set(key, text));
    }
    return byKey;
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

  /**
   * Replaces each plain number of the text's value, in place, and returns that value.
   * @param {unknown} root What `protect` has returned.
   * @param {(text: string, holder: object, key: string) => number | LongNumber} replace
   */
  mapNumbers(root, replace) {
    const top = { "": root };
    /** @type {[object, unknown][]} */
    const holders = [[top, { "": this.#shape }]];
    for (const [holder, shape] of holders) {
      for (const [key, inner] of Object.entries(holder)) {
        const place = Reflect.get(Object(shape), key);
        if (typeof inner === "object" && inner !== null) holders.push([inner, place]);
        if (typeof inner !== "number") continue;
        const number = replace(this.#texts[place], holder, key);
        if (number instanceof LongNumber) this.#ambiguous.add(inner);
        Reflect.set(holder, key, number);
      }
    }
    return top[""];
  }

  /**
   * Like `JSON.stringify`.
   * @param {unknown} root
   * @param {OtherSpellings} [others]
   */
  stringify(root, others) {
    // A mark that the value's own text also has shows in the count, and a longer one is tried.
    for (let mark = "#number#"; ; mark += mark) {
      const { json, numbers } = this.#stringifyWithMarks(root, mark, others);
      if (numbers.length === 0) return json;
      const pieces = json.split(`"${mark}"`);
      if (pieces.length !== numbers.length + 1) continue;
      let joined = pieces[0];
      for (let index = 0; index < numbers.length; index++) joined += numbers[index] + pieces[index + 1];
      return joined;
    }
  }

  /**
   * Writes the string `mark` in place of each number that has a spelling to keep, and lists those.
   * @param {unknown} root
   * @param {string} mark
   * @param {OtherSpellings} [others]
   */
  #stringifyWithMarks(root, mark, others) {
    /** What stood in the message where each object now stands. */
    const places = new Map();
    /** @type {string[]} */
    const numbers = [];
    const shape = this.#shape;
    const own = this.#odd;
    const odd = others ? { has: (/** @type {number} */ value) => own.has(value) || others.odd.has(value) } : own;
    const spell = this.#spell.bind(this);
    const json = JSON.stringify(root, function (key, value) {
      if (typeof value === "number" ? !odd.has(value) : typeof value !== "object") return value;
      // Only the holder that is made for the root has no entry.
      const place = places.size === 0 ? shape : places.get(this)?.[key];
      if (typeof value === "object" && !(value instanceof Number)) {
        places.set(value, place);
        return value;
      }
      if (typeof value === "object" && value instanceof LongNumber) numbers.push(String(value));
      else numbers.push(others?.certain(+value, this, key) ?? spell(value, key, place, others));
      return mark;
    });
    return { json, numbers };
  }

  /**
   * A number keeps its spelling in its old place, or under its old key. A long one keeps it anywhere.
   * @param {unknown} number
   * @param {string} key
   * @param {unknown} place
   * @param {OtherSpellings} [others]
   */
  #spell(number, key, place, others) {
    const value = Number(number);
    const inPlace = typeof place === "number" ? this.#texts[place] : undefined;
    // A clone of a `LongNumber` is still an object, though it has lost its digits.
    const mayBeLong = typeof number === "object" || !this.#ambiguous.has(value);
    if (fits(inPlace, value, mayBeLong)) return inPlace;
    // An integer in the place of another number is more likely a result, and must not gain a fraction.
    const byKey = inPlace && Number.isSafeInteger(value) ? undefined : (this.#byKey ??= this.#indexByKey()).get(value)?.get(key);
    if (fits(byKey, value, mayBeLong)) return byKey;
    const long = this.#long.get(value);
    return fits(long, value, mayBeLong) ? long : (others?.likely(value, key) ?? JSON.stringify(value));
  }
}

/** @type {(text: string | undefined, value: number, mayBeLong: boolean) => text is string} */
function fits(text, value, mayBeLong) {
  return text !== undefined && Object.is(+text, value) && (mayBeLong || !isLong(text));
}

/** Without its sign, point and exponent, or zeros at either end. @param {string} number */
function digitsOf(number) {
  const digits = number.replace(/[eE].*|[-.]/g, "");
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return digits.slice(0, end).replace(/^0+/, "");
}

/** What tells apart numbers that round to one double. It is empty for one that the double spells. @param {string} number */
export function lostDigitsOf(number) {
  return isLong(number) ? digitsOf(number) : "";
}

/** Whether a double rounds it, to a value that a handler will not come upon by chance. @param {string} number */
function isLong(number) {
  const value = +number;
  // A double keeps any 15 digits, unless they overflow.
  if (number.length <= 15 && Number.isFinite(value)) return false;
  const kept = digitsOf(String(value));
  return digitsOf(number) !== kept && (kept.length >= 15 || Math.abs(value) > Number.MAX_SAFE_INTEGER);
}
