// JSON for the usual case only. Each function here gives a new reference, or NULL if it declines: on an error, on
// half of a surrogate pair, on deep nesting. The Python code then does the whole job, and words any error.

#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cpython.h"

// Each level takes a frame on the stack.
enum { DEEPEST = 128 };

// The value in the bytes `data`. `read_number` is given the text of each number that Python might spell otherwise.
PyObject *parse_json(PyObject *data, PyObject *read_number);

// For the object in the bytes `data`, a dict from each key to its `"key":value` as bytes. Declines a repeated key.
PyObject *split_json(PyObject *data);

// `value` as bytes. `simplify` is given anything but a plain value, and returns its JSON as bytes or a stand-in.
PyObject *write_json(PyObject *value, PyObject *simplify);

// Strings are searched a word at a time.
typedef uint64_t Word;

static inline Word load_word(const char *at) {
    Word word;
    __builtin_memcpy(&word, at, sizeof word);
    return word;
}

static inline Word in_each_byte(uint8_t byte) {
    return byte * UINT64_C(0x0101010101010101);
}

// Whether JSON must escape the byte in a string.
static inline bool is_special(char byte) {
    return byte == '"' || byte == '\\' || (uint8_t)byte < ' ';
}

// Sets the top bit of the first special byte, and of none before it. A byte is below a limit if subtracting that
// sets a top bit that was clear.
static inline Word mark_special(Word word) {
    Word quotes = (word ^ in_each_byte('"')) - in_each_byte(1);
    Word backslashes = (word ^ in_each_byte('\\')) - in_each_byte(1);
    Word controls = word - in_each_byte(' ');
    return (quotes | backslashes | controls) & ~word & in_each_byte(0x80);
}

// The first special byte, or `end`.
static inline const char *find_special(const char *at, const char *end) {
    for (; end - at >= (ptrdiff_t)sizeof(Word); at += sizeof(Word)) {
        Word marks = mark_special(load_word(at));
        if (marks) {
            return at + __builtin_ctzll(marks) / 8; // Words are little-endian.
        }
    }
    while (at < end && !is_special(*at)) {
        at++;
    }
    return at;
}
