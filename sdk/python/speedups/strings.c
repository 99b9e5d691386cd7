// Reads JSON strings.

#include "reader.h"

enum { CACHED_KEYS = 256, LONGEST_CACHED_KEY = 40 };

// Keys recur from object to object and from message to message. One found here costs no allocation and no hashing.
static struct CachedKey {
    PyObject *key;
    const char *bytes;
    Py_ssize_t size;
} cached_keys[CACHED_KEYS];

// The value of four hex digits, or -1.
static int32_t hex_unit(const char *at) {
    int32_t unit = 0;
    for (int index = 0; index < 4; index++) {
        int lower = at[index] | 0x20;
        if (at[index] >= '0' && at[index] <= '9') {
            unit = unit * 16 + at[index] - '0';
        } else if (lower >= 'a' && lower <= 'f') {
            unit = unit * 16 + lower - 'a' + 10;
        } else {
            return -1;
        }
    }
    return unit;
}

// The code point of what follows `\u`, or -1. Half of a pair is let through, since the UTF-8 decoder refuses it.
static int32_t read_code_point(Reader *reader) {
    int32_t high = hex_unit(reader->at);
    if (high < 0) {
        return -1;
    }
    reader->at += 4;
    if (high < 0xD800 || high > 0xDBFF || reader->at[0] != '\\' || reader->at[1] != 'u') {
        return high;
    }
    int32_t low = hex_unit(reader->at + 2);
    if (low < 0xDC00 || low > 0xDFFF) {
        return -1;
    }
    reader->at += 6;
    return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

// The code point of what follows a backslash, or -1.
static int32_t read_escape(Reader *reader) {
    char letter = *reader->at++;
    switch (letter) {
    case '"':
    case '\\':
    case '/':
        return letter;
    case 'b':
        return '\b';
    case 'f':
        return '\f';
    case 'n':
        return '\n';
    case 'r':
        return '\r';
    case 't':
        return '\t';
    case 'u':
        return read_code_point(reader);
    default:
        return -1;
    }
}

static char *put_utf8(char *out, int32_t point) {
    static const uint8_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[following] | point >> 6 * following);
    while (following-- > 0) {
        *out++ = (char)(0x80 | (point >> 6 * following & 0x3F));
    }
    return out;
}

// The quote that ends the string, or NULL.
static const char *closing_quote(const char *at, const char *end) {
    at = find_special(at, end);
    while (*at == '\\' && at + 1 < end) {
        at = find_special(at + 2, end);
    }
    return *at == '"' ? at : NULL;
}

static PyObject *read_escaped_string(Reader *reader) {
    const char *quote = closing_quote(++reader->at, reader->end);
    // No escape is shorter than what it stands for.
    char *plain = quote ? PyMem_Malloc((size_t)(quote - reader->at)) : NULL;
    if (!plain) {
        return NULL;
    }
    char *out = plain;
    while (reader->at < quote) {
        char byte = *reader->at++;
        if (byte != '\\') {
            *out++ = byte;
            continue;
        }
        int32_t point = read_escape(reader);
        if (point < 0) {
            PyMem_Free(plain);
            return NULL;
        }
        out = put_utf8(out, point);
    }
    reader->at = quote + 1;
    PyObject *text = PyUnicode_DecodeUTF8(plain, out - plain, NULL);
    PyMem_Free(plain);
    return text;
}

PyObject *read_string(Reader *reader) {
    const char *start = reader->at + 1;
    const char *stop = find_special(start, reader->end);
    if (*stop != '"') {
        return read_escaped_string(reader);
    }
    reader->at = stop + 1;
    return PyUnicode_DecodeUTF8(start, stop - start, NULL);
}

static bool is_cached(const struct CachedKey *cached, const char *bytes, Py_ssize_t size) {
    if (!cached->key || cached->size != size) {
        return false;
    }
    for (Py_ssize_t index = 0; index < size; index++) {
        if (cached->bytes[index] != bytes[index]) {
            return false;
        }
    }
    return true;
}

PyObject *read_key(Reader *reader) {
    const char *start = reader->at + 1;
    const char *stop = find_special(start, reader->end);
    Py_ssize_t size = stop - start;
    if (*stop != '"' || size > LONGEST_CACHED_KEY) {
        return read_string(reader);
    }
    reader->at = stop + 1;
    uint32_t hash = 0;
    for (const char *at = start; at < stop; at++) {
        hash = hash * 31 + (uint8_t)*at;
    }
    struct CachedKey *cached = &cached_keys[hash % CACHED_KEYS];
    if (is_cached(cached, start, size)) {
        return Py_NewRef(cached->key);
    }
    PyObject *key = PyUnicode_DecodeUTF8(start, size, NULL);
    const char *bytes = key ? PyUnicode_AsUTF8AndSize(key, NULL) : NULL;
    if (!bytes) {
        Py_DecRef(key);
        return NULL;
    }
    Py_DecRef(cached->key);
    *cached = (struct CachedKey){Py_NewRef(key), bytes, size};
    return key;
}

static bool is_ascii(const char *at, const char *end) {
    Word seen = 0;
    for (; end - at >= (ptrdiff_t)sizeof(Word); at += sizeof(Word)) {
        seen |= load_word(at);
    }
    for (; at < end; at++) {
        seen |= (uint8_t)*at;
    }
    return !(seen & in_each_byte(0x80));
}

bool skip_string(Reader *reader) {
    const char *stop = find_special(reader->at + 1, reader->end);
    if (*stop == '"' && is_ascii(reader->at + 1, stop)) {
        reader->at = stop + 1;
        return true;
    }
    // Reading it checks the escapes and the UTF-8.
    PyObject *text = read_string(reader);
    Py_DecRef(text);
    return text != NULL;
}
