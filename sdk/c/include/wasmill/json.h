// A strict reader and writer of JSON (RFC 8259). The reader refuses bad UTF-8, unpaired surrogates and trailing text.
//
// It builds a tree, which for a long array of small numbers is many times the size of the text. The trees of all
// messages in a batch count against `limits.memory` together. A view has a node only for each top-level field.
#ifndef WASMILL_JSON_H
#define WASMILL_JSON_H

#include "bytes.h"

// How many arrays and objects may be open at once, in reading as in writing.
#define WM_JSON_MAX_DEPTH 64

typedef enum { WM_JSON_NULL, WM_JSON_BOOL, WM_JSON_NUMBER, WM_JSON_STRING, WM_JSON_ARRAY, WM_JSON_OBJECT } wm_json_type;

typedef struct wm_json wm_json;
struct wm_json {
    wm_json_type type;
    wm_bytes source;      // The value as it was written. It points into the text that was parsed.
    wm_bytes string;      // A string's contents, with escapes decoded.
    wm_bytes key;         // Its name, if it is a member of an object.
    const wm_json *first; // The first item of an array, or member of an object.
    const wm_json *next;  // The item or member after this one.
};

// Returns NULL unless `text` is exactly one value, and then sets `*error` if `error` is not NULL.
WM_MUST_USE const wm_json *wm_json_parse(wm_bytes text, const char **error);

// These all accept NULL, so look-ups chain without checks between them.

// The last member with this name, or NULL if there is none or `object` is not an object.
const wm_json *wm_json_get(const wm_json *object, const char *key);
bool wm_json_is(const wm_json *json, wm_json_type type);

// Each returns false, and leaves `*value` alone, if `json` is not of its type.
WM_MUST_USE bool wm_json_bool(const wm_json *json, bool *value);
WM_MUST_USE bool wm_json_string(const wm_json *json, wm_bytes *value);
// Also false for a number with a fraction or an exponent, or outside the range of `int64_t`.
WM_MUST_USE bool wm_json_int(const wm_json *json, int64_t *value);
// Also false for a number too large for a `double`.
WM_MUST_USE bool wm_json_double(const wm_json *json, double *value);

// Builds one JSON value. Start from `wm_writer writer = {0};` and leave the fields alone.
typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    unsigned depth;
    uint64_t objects; // A bit for each open container, innermost lowest: set for an object.
} wm_writer;

// `key` names the value inside an object, and is NULL elsewhere. A call that would
// make the text invalid panics, such as a missing key or an end with nothing open.
void wm_write_object(wm_writer *writer, const char *key);
void wm_write_array(wm_writer *writer, const char *key);
// Closes the innermost object or array.
void wm_write_end(wm_writer *writer);
void wm_write_null(wm_writer *writer, const char *key);
void wm_write_bool(wm_writer *writer, const char *key, bool value);
void wm_write_int(wm_writer *writer, const char *key, int64_t value);
// NaN and the infinities become null.
void wm_write_double(wm_writer *writer, const char *key, double value);
// An absent value becomes null, and each byte that is not UTF-8 becomes U+FFFD.
void wm_write_string(wm_writer *writer, const char *key, wm_bytes value);
// Copies a parsed value as it was written. NULL becomes null.
void wm_write_json(wm_writer *writer, const char *key, const wm_json *value);
// The finished text.
WM_MUST_USE wm_bytes wm_written(const wm_writer *writer);

#endif
