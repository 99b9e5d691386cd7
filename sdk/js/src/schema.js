/** @import { Schema, StandardSchema } from "wasmill" */
import { kindOf } from "./data.js";
import { Failure, reasonOf } from "./failure.js";
import { LongNumber } from "./numbers.js";

/** The value is at fault. A schema that is at fault throws a `TypeError` instead. */
export class Mismatch extends Error {
  /**
   * @param {string} path
   * @param {string} problem
   * @param {string} separator
   */
  constructor(path, problem, separator = " ") {
    super(path ? `\`${path}\`${separator}${problem}` : problem);
  }
}

/** @type {Map<string, { expected: string, fits: (value: unknown) => boolean }>} */
const SCALARS = new Map([
  ["string", { expected: "a string", fits: (value) => typeof value === "string" }],
  ["number", { expected: "a number", fits: (value) => Number.isFinite(value instanceof LongNumber ? +value : value) }],
  ["integer", { expected: "a safe integer", fits: Number.isSafeInteger }],
  ["boolean", { expected: "true or false", fits: (value) => typeof value === "boolean" }],
]);

/**
 * Checks freshly parsed JSON, which it may change in place, and returns the value to use.
 * @param {Schema} schema
 * @param {unknown} value
 * @param {boolean} closed Whether a key that the schema does not name is an error.
 * @returns {unknown}
 */
export function check(schema, value, closed, path = "") {
  if (typeof schema === "string") return checkScalar(schema, value, path);
  if (Object(schema) !== schema) throw new TypeError(`${kindOf(schema)} is not a schema`);
  if ("~standard" in schema) return checkStandard(/** @type {StandardSchema} */ (schema), value, path);
  if (typeof schema === "function") return checkWith(schema, value, path);
  if (Array.isArray(schema)) {
    if (schema.length !== 1) throw new TypeError("the schema of an array must have exactly one item");
    if (!Array.isArray(value)) throw wrongKind("an array", value, path);
    return value.map((item, index) => check(schema[0], item, closed, `${path}[${index}]`));
  }

  if (kindOf(value) !== "an object") throw wrongKind("an object", value, path);
  const object = /** @type {Record<string, unknown>} */ (value);
  for (const [key, inner] of Object.entries(schema)) {
    const found = Object.hasOwn(object, key) ? object[key] : undefined;
    const checked = check(inner, found, closed, join(path, key));
    if (checked !== found) object[key] = checked;
  }
  const unknown = closed ? Object.keys(object).find((key) => !Object.hasOwn(schema, key)) : undefined;
  if (unknown !== undefined) throw new Mismatch(join(path, unknown), "is not a known key");
  return object;
}

/** @type {(name: string, value: unknown, path: string) => unknown} */
function checkScalar(name, value, path) {
  const optional = name.endsWith("?");
  const scalar = SCALARS.get(optional ? name.slice(0, -1) : name);
  if (!scalar) throw new TypeError(`"${name}" is not a schema: use ${[...SCALARS.keys()].join(", ")}`);
  if (scalar.fits(value) || (optional && (value === undefined || value === null))) return value;
  throw wrongKind(scalar.expected, value, path);
}

/** @type {(parse: (value: never) => unknown, value: unknown, path: string) => unknown} */
function checkWith(parse, value, path) {
  // These would convert anything, `undefined` included, and so check nothing.
  if (parse === String || parse === Number || parse === Boolean) {
    throw new TypeError(`${parse.name} is not a schema: write "${parse.name.toLowerCase()}"`);
  }
  let parsed;
  try {
    parsed = parse(/** @type {never} */ (value));
  } catch (error) {
    throw error instanceof Failure ? error : new Mismatch(path, reasonOf(error), ": ");
  }
  return synchronous(parsed);
}

/** @typedef {{ message: string, path?: (PropertyKey | { key: PropertyKey })[] }} Issue */

/** @type {(schema: StandardSchema, value: unknown, path: string) => unknown} */
function checkStandard(schema, value, path) {
  const result = /** @type {{ value?: unknown, issues?: Issue[] }} */ (synchronous(schema["~standard"].validate(value)));
  if (!result.issues) return result.value;
  const [{ message, path: steps = [] }] = result.issues;
  const keys = steps.map((step) => String(typeof step === "object" ? step.key : step));
  throw new Mismatch(keys.reduce(join, path), message, ": ");
}

/** @param {unknown} result */
function synchronous(result) {
  if (result instanceof Promise) throw new TypeError("a schema cannot be asynchronous");
  return result;
}

/** @type {(expected: string, value: unknown, path: string) => Mismatch} */
function wrongKind(expected, value, path) {
  return new Mismatch(path, value === undefined ? "is missing" : `must be ${expected}, but is ${kindOf(value)}`);
}

/** @type {(path: string, key: string) => string} */
function join(path, key) {
  return path ? `${path}.${key}` : key;
}
