// A key or a value as JSON, text or hex, and as its schema decodes it.

import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { param, setParams } from "../lib/route.js";
import { code, empty, muted, notice, segments } from "./widgets.js";

/** @import { Bytes, Decoded, Message } from "wasmill-openapi" */

const MAX_INDENT = 40;

/** @param {string} text */
const utf8 = (text) => new TextEncoder().encode(text);

/** @param {Bytes} payload */
function rawOf({ text, base64 }) {
  return text == null ? Uint8Array.from(atob(base64 ?? ""), (char) => char.charCodeAt(0)) : utf8(text);
}

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Works on the text, since parsing would round large numbers and drop repeated keys.
 * @param {string} text JSON, which may be cut anywhere, even within a string. */
function indented(text) {
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/gs, (token) => {
    if (token.startsWith('"')) return token;
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (["{", "[", ","].includes(token)) return token + newline();
    if (["}", "]"].includes(token)) return newline() + token;
    return token === ":" ? ": " : token.trim();
  });
}

/** @param {Uint8Array} raw */
const hex = (raw) => Array.from(raw, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

/** @param {Uint8Array} raw */
function hexDump(raw) {
  const lines = [];
  for (let at = 0; at < raw.length; at += 16) {
    const row = raw.subarray(at, at + 16);
    const letters = String.fromCharCode(...row.map((byte) => (byte >= 32 && byte < 127 ? byte : 46)));
    lines.push(`${at.toString(16).padStart(4, "0")}  ${hex(row).padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}

/** On one line, and not decoded. @param {Bytes | null} payload */
export function inline(payload) {
  if (!payload?.size) return muted(payload ? "empty" : "none");
  const raw = rawOf(payload);
  return [
    h("code", null, payload.text ?? hex(raw)),
    payload.text == null && muted(" (hex)"),
    raw.length < payload.size && "…",
  ];
}

/** In place of what needs the right to read messages. @param {string} what A plural. */
export function forbidden(what) {
  return empty(`This token may not read ${what}`, [
    "Sign in with ",
    code("admin.token"),
    ", or set ",
    code("admin.read_messages = true"),
    " to let ",
    code("admin.read_token"),
    " read them.",
  ]);
}

/** @param {Message["headers"]} headers */
export const headerLines = (headers) =>
  headers.length > 0 && headers.map(([name, value]) => h("div", null, `${name}: `, inline(value)));

/** Its size, and how much of it is here. @param {number} shown @param {number} size */
const sizeText = (shown, size) => (shown < size ? `the first ${bytes(shown)} of ${bytes(size)}` : bytes(size));

/** @param {Bytes | null} payload */
export function keyViewer(payload) {
  if (payload?.decode_error) return [inline(payload), h("small.failure", null, `Not decoded: ${payload.decode_error}`)];
  if (!payload?.decoded) return inline(payload);
  const { text, size, schema } = payload.decoded;
  const raw = rawOf(payload);
  return [
    h("code", null, text),
    utf8(text).length < size && "…",
    h("small", null, schema),
    h("details", null, h("summary", null, "Raw bytes ", muted(sizeText(raw.length, payload.size))), code(hex(raw))),
  ];
}

/** @param {Decoded} decoded */
function decodedForm({ text, size }) {
  const shown = utf8(text).length;
  return { text: shown < size || isJson(text) ? indented(text) : text, size: `${sizeText(shown, size)} as JSON` };
}

/** @param {Bytes} payload @param {string} form */
function rawForm(payload, form) {
  const raw = rawOf(payload);
  const size = sizeText(raw.length, payload.size);
  if (form === "Hex") return { text: hexDump(raw), size };
  const text = payload.text ?? new TextDecoder().decode(raw);
  return { text: form === "JSON" ? indented(text) : text, size };
}

/** The first is the default. @param {Bytes} payload */
function formsOf({ text, decoded }) {
  const raw = text == null ? ["Hex", "Text"] : ["Text", "Hex"];
  if (decoded) return ["Decoded", ...raw];
  return text != null && isJson(text) ? ["JSON", ...raw] : raw;
}

/** @param {Bytes | null} payload @param {string} whyAbsent */
export function valueViewer(payload, whyAbsent) {
  if (!payload) return h("p.muted", null, `It has no value: ${whyAbsent}.`);
  const { decoded, decode_error: error } = payload;
  const forms = formsOf(payload);
  const form = forms.find((form) => form === param("as")) ?? forms[0];
  const { text, size } = decoded && form === "Decoded" ? decodedForm(decoded) : rawForm(payload, form);
  const choice = segments("Show the value as", forms, form, (as) => setParams({ as }));
  return [
    h("div.spread", null, h("h3", null, "Value ", muted(size)), choice),
    decoded && h("p.muted", null, `Schema: ${decoded.schema}`),
    error && notice("warn", "Not decoded:", error),
    h("pre.block", { class: form === "Hex" && "hex", tabindex: 0, role: "group", "aria-label": "Value" }, text),
  ];
}
