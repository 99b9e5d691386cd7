// A key or a value as JSON, text or hex.

import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { param, setParams } from "../lib/route.js";
import { muted, segments } from "./widgets.js";

/** @import { Bytes, Message } from "wasmill-openapi" */

const MAX_INDENT = 40;

/** @param {Bytes} payload */
function rawOf({ text, base64 }) {
  return text == null
    ? Uint8Array.from(atob(base64 ?? ""), (char) => char.charCodeAt(0))
    : new TextEncoder().encode(text);
}

/** Works on the text, since parsing would round large numbers and drop repeated keys. @param {string | null} text */
function indented(text) {
  try {
    JSON.parse(text ?? "");
  } catch {
    return null;
  }
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  return (text ?? "").replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/gs, (token) => {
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

/** On one line, for a key or a header. @param {Bytes | null} payload */
export function inline(payload) {
  if (!payload?.size) return muted(payload ? "empty" : "none");
  const raw = rawOf(payload);
  return [
    h("code", null, payload.text ?? hex(raw)),
    payload.text == null && muted(" (hex)"),
    raw.length < payload.size && "…",
  ];
}

/** @param {Message["headers"]} headers */
export const headerLines = (headers) =>
  headers.length > 0 && headers.map(([name, value]) => h("div", null, `${name}: `, inline(value)));

/** @param {Bytes | null} payload @param {string} whyAbsent */
export function valueViewer(payload, whyAbsent) {
  if (!payload) return h("p.muted", null, `It has no value: ${whyAbsent}.`);
  const [raw, json] = [rawOf(payload), indented(payload.text)];
  const forms = json ? ["JSON", "Text", "Hex"] : payload.text == null ? ["Hex", "Text"] : ["Text", "Hex"];
  const form = forms.find((form) => form === param("as")) ?? forms[0];
  const text = form === "Hex" ? hexDump(raw) : form === "JSON" ? json : (payload.text ?? new TextDecoder().decode(raw));
  const size =
    raw.length < payload.size ? `the first ${bytes(raw.length)} of ${bytes(payload.size)}` : bytes(payload.size);
  const choice = segments("Show the value as", forms, form, (as) => setParams({ as }));
  return [
    h("div.spread", null, h("h3", null, "Value ", muted(size)), choice),
    h("pre.block", { class: form === "Hex" && "hex", tabindex: 0, role: "group", "aria-label": "Value" }, text),
  ];
}
