// Bytes that are laid out as the contract words it.

export const ABSENT = -1;
export const NO_TIMESTAMP = [0, -(2 ** 31)];
export const NO_PARTITION = -(2 ** 31);

/** Lays out numbers as 32-bit words, and strings as UTF-8. @param {(number | string)[]} fields */
export const bytesOf = (...fields) =>
  Buffer.concat(fields.map((field) => (typeof field === "string" ? Buffer.from(field) : Buffer.from(Int32Array.of(field).buffer))));

/** @param {Uint8Array} content */
export function viewsOf(content) {
  const bytes = new Uint8Array(content);
  return { bytes, view: new DataView(bytes.buffer), words: new Int32Array(bytes.buffer, 0, bytes.length >> 2) };
}

/** A pack of messages of the topic `t`, with one header and no key. @param {string[]} values */
export function packedViews(values) {
  const messages = values.flatMap((value, index) => {
    const [topicLength, topic] = index === 0 ? [1, "t"] : [ABSENT, ""];
    return [index, 0, 7, 0, 3, 2, topicLength, ABSENT, Buffer.byteLength(value), 1, topic, 1, ABSENT, "h", value];
  });
  return viewsOf(bytesOf(values.length, ...messages));
}
