#include "block.h"
#include "internal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(WM_JSON_MAX_DEPTH <= 64, "wm_writer.objects has a bit for each level");

// A sign, 19 digits and a point.
enum { NUMBER_SIZE = 21 };

__attribute__((noinline)) static void grow(wm_writer *writer, size_t size) {
    const size_t half = writer->size + size + 256;
    char *grown = wm_alloc_array(half, 2);
    if (writer->size) {
        memcpy(grown, writer->data, writer->size);
    }
    writer->data = grown;
    writer->capacity = half * 2;
}

// Returns the end of the text, with room after it for `size` bytes and a NUL.
WM_INLINE char *reserve(wm_writer *writer, size_t size) {
    if (__builtin_expect(size >= writer->capacity - writer->size, false)) {
        grow(writer, size);
    }
    return writer->data + writer->size;
}

WM_INLINE void end_at(wm_writer *writer, const char *end) {
    writer->size = (size_t)(end - writer->data);
}

WM_INLINE void put_char(wm_writer *writer, char c) {
    *reserve(writer, 1) = c;
    writer->size++;
}

void wm_writer_put_char(wm_writer *writer, char c) {
    put_char(writer, c);
}

void wm_writer_put(wm_writer *writer, const char *data, size_t size) {
    memcpy(reserve(writer, size), data, size);
    writer->size += size;
}

static void put_escape(wm_writer *writer, unsigned char c) {
    static const char names[] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                 ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    static const char hex[] = "0123456789abcdef";
    if (c >= 0x80) {
        wm_writer_put(writer, "\xef\xbf\xbd", 3);
    } else if (names[c]) {
        wm_writer_put(writer, (const char[]){'\\', names[c]}, 2);
    } else {
        wm_writer_put(writer, (const char[]){'\\', 'u', '0', '0', hex[c >> 4], hex[c & 0xf]}, 6);
    }
}

WM_INLINE bool is_plain(char c) {
    return (signed char)c >= ' ' && c != '"' && c != '\\';
}

// Skips to the next byte that must be escaped or replaced.
static const char *skip_unescaped(const char *at, const char *end) {
    while (at < end) {
        if (!is_plain(*at)) {
            const size_t length = (signed char)*at < 0 ? wm_utf8_length(at, end) : 0;
            if (!length) {
                break;
            }
            at += length;
        } else if (end - at >= WM_BLOCK_SIZE) {
            at += __builtin_ctz(wm_block_specials(wm_block_at(at)) | 1U << WM_BLOCK_SIZE);
        } else {
            at++;
        }
    }
    return at;
}

__attribute__((noinline)) static void put_any_string(wm_writer *writer, const char *at, const char *end) {
    put_char(writer, '"');
    for (;;) {
        const char *stop = skip_unescaped(at, end);
        wm_writer_put(writer, at, (size_t)(stop - at));
        if (stop == end) {
            break;
        }
        put_escape(writer, (unsigned char)*stop);
        at = stop + 1;
    }
    put_char(writer, '"');
}

// Copies the first and the last `part` bytes, which may overlap, and returns whether they are all plain.
WM_INLINE bool copy_ends(char *to, const char *from, size_t size, size_t part) {
    uint64_t first = 0, last = 0;
    memcpy(&first, from, part);
    memcpy(&last, from + size - part, part);
    memcpy(to, &first, part);
    memcpy(to + size - part, &last, part);
    typedef uint64_t halves __attribute__((vector_size(WM_BLOCK_SIZE)));
    const unsigned filled = ((1U << part) - 1) * 0x101;
    return !(wm_block_specials((wm_block)(halves){first, last}) & filled);
}

// Copies text that is all ASCII and needs no escape. For any other it returns false.
WM_INLINE bool copy_plain(char *to, const char *from, size_t size) {
    if (size < 4) {
        return size >= 2 ? copy_ends(to, from, size, 2) : !size || copy_ends(to, from, size, 1);
    }
    if (size <= WM_BLOCK_SIZE) {
        return size >= 8 ? copy_ends(to, from, size, 8) : copy_ends(to, from, size, 4);
    }
    // The last block overlaps the one before it.
    const size_t last = size - WM_BLOCK_SIZE;
    for (size_t i = 0;; i = i + WM_BLOCK_SIZE < last ? i + WM_BLOCK_SIZE : last) {
        const wm_block block = wm_block_at(from + i);
        memcpy(to + i, &block, sizeof block);
        if (wm_block_specials(block)) {
            return false;
        }
        if (i == last) {
            return true;
        }
    }
}

void wm_writer_put_string(wm_writer *writer, const char *text, size_t size) {
    char *out = reserve(writer, size + 2);
    if (copy_plain(out + 1, text, size)) {
        out[0] = out[size + 1] = '"';
        end_at(writer, out + size + 2);
    } else {
        put_any_string(writer, text, text + size);
    }
}

__attribute__((noinline)) _Noreturn static void misuse(const char *text) {
    wm_panic("wm_writer: %s", text);
}

// Writes the comma and the key that come before a value.
static void begin(wm_writer *writer, const char *key) {
    const bool in_object = writer->objects & 1;
    if (in_object != (key != NULL)) {
        misuse(key ? "only a value in an object has a key" : "a value in an object needs a key");
    }
    if (!writer->depth) {
        if (writer->size) {
            misuse("the value is already complete");
        }
        return;
    }
    const wm_bytes name = wm_key(key ? key : "");
    char *out = reserve(writer, name.size + sizeof ",\"\":");
    *out = ',';
    out += out[-1] != '{' && out[-1] != '[';
    if (!key) {
        end_at(writer, out);
    } else if (copy_plain(out + 1, key, name.size)) {
        *out = '"';
        memcpy(out + 1 + name.size, (const char[]){'"', ':'}, 2);
        end_at(writer, out + name.size + 3);
    } else {
        end_at(writer, out);
        put_any_string(writer, key, key + name.size);
        put_char(writer, ':');
    }
}

static void write_raw(wm_writer *writer, const char *key, wm_bytes text) {
    begin(writer, key);
    wm_writer_put(writer, text.data, text.size);
}

static void open_container(wm_writer *writer, const char *key, bool object) {
    if (writer->depth == WM_JSON_MAX_DEPTH) {
        misuse("nested too deeply");
    }
    begin(writer, key);
    put_char(writer, object ? '{' : '[');
    writer->objects = writer->objects << 1 | object;
    writer->depth++;
}

void wm_write_object(wm_writer *writer, const char *key) {
    open_container(writer, key, true);
}

void wm_write_array(wm_writer *writer, const char *key) {
    open_container(writer, key, false);
}

void wm_write_end(wm_writer *writer) {
    if (!writer->depth) {
        misuse("there is nothing to end");
    }
    put_char(writer, writer->objects & 1 ? '}' : ']');
    writer->objects >>= 1;
    writer->depth--;
}

void wm_write_null(wm_writer *writer, const char *key) {
    write_raw(writer, key, wm_str("null"));
}

void wm_write_bool(wm_writer *writer, const char *key, bool value) {
    write_raw(writer, key, wm_str(value ? "true" : "false"));
}

// Writes `value` divided by ten to the power of `decimals`.
WM_INLINE void write_decimal(wm_writer *writer, const char *key, int64_t value, unsigned decimals) {
    begin(writer, key);
    char *start = reserve(writer, NUMBER_SIZE);
    *start = '-';
    start += value < 0;
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    unsigned digits = decimals + 1;
    while (magnitude >= wm_powers_of_ten[digits]) {
        digits++;
    }
    char *at = start + digits + (decimals > 0);
    end_at(writer, at);
    if (decimals) {
        for (unsigned i = 0; i < decimals; i++, magnitude /= 10) {
            *--at = (char)('0' + magnitude % 10);
        }
        *--at = '.';
    }
    do {
        *--at = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (at != start);
}

void wm_write_int(wm_writer *writer, const char *key, int64_t value) {
    write_decimal(writer, key, value, 0);
}

// Writes what "%.15g" would, if that has no exponent and reads back as `value`. `printf` takes many times as long.
static bool write_short_double(wm_writer *writer, const char *key, double value) {
    if (!(fabs(value) >= 1e-4)) {
        return false;
    }
    for (unsigned decimals = 0; decimals < WM_EXACT_DIGITS + 4; decimals++) {
        const double scale = (double)wm_powers_of_ten[decimals];
        const double scaled = fabs(value) * scale + 0.5;
        if (scaled >= (double)wm_powers_of_ten[WM_EXACT_DIGITS]) {
            break;
        }
        const int64_t rounded = value < 0 ? -(int64_t)scaled : (int64_t)scaled;
        if ((double)rounded / scale == value) {
            write_decimal(writer, key, rounded, decimals);
            return true;
        }
    }
    return false;
}

void wm_write_double(wm_writer *writer, const char *key, double value) {
    if (write_short_double(writer, key, value)) {
        return;
    }
    char text[32] = "null";
    // 17 digits always read back as the same number, but would show 0.1 as 0.10000000000000001.
    for (int digits = 15; isfinite(value) && digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) {
            break;
        }
    }
    write_raw(writer, key, wm_str(text));
}

void wm_write_string(wm_writer *writer, const char *key, wm_bytes value) {
    if (!value.data) {
        wm_write_null(writer, key);
        return;
    }
    begin(writer, key);
    wm_writer_put_string(writer, value.data, value.size);
}

void wm_write_json(wm_writer *writer, const char *key, const wm_json *value) {
    write_raw(writer, key, value ? value->source : wm_str("null"));
}

wm_bytes wm_written(const wm_writer *writer) {
    if (writer->depth || !writer->size) {
        misuse(writer->depth ? "an object or array is still open" : "nothing was written");
    }
    writer->data[writer->size] = '\0'; // `reserve` always leaves room for it.
    return (wm_bytes){writer->data, writer->size};
}
