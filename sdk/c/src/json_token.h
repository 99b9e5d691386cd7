// JSON's tokens. The reader works on a copy of the text that ends in a block of NULs. No token takes a NUL,
// so nothing needs to check for the end, and a string is decoded where it lies.
//
// Each function takes the place where its token starts. It returns the place after it, or NULL after `wm_json_fail`.
#ifndef WASMILL_JSON_TOKEN_H
#define WASMILL_JSON_TOKEN_H

#include "block.h"
#include "internal.h"

typedef struct {
    const char *end;
    const char *error;
    const char *error_at;
} wm_reader;

static inline char *wm_json_fail(wm_reader *reader, const char *at, const char *error) {
    reader->error = error;
    reader->error_at = at;
    return NULL;
}

// The parts that are rare, and so not inlined. `start` is where the string's contents begin.
char *wm_json_rest_of_string(wm_reader *reader, char *start, char *at, wm_bytes *contents);
char *wm_json_rest_of_number(wm_reader *reader, char *at);

WM_INLINE char *wm_json_space(char *at) {
    while (__builtin_expect((unsigned char)*at <= ' ', false) && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) {
        at++;
    }
    return at;
}

// Skips the bytes of a string that stand for themselves.
WM_INLINE char *wm_json_plain(char *at) {
    unsigned specials = 0;
    while (!(specials = wm_block_specials(wm_block_at(at)))) {
        at += WM_BLOCK_SIZE;
    }
    return at + __builtin_ctz(specials);
}

// `start` is after the opening quote. `contents` may be NULL.
WM_INLINE char *wm_json_quoted(wm_reader *reader, char *start, wm_bytes *contents) {
    char *at = wm_json_plain(start);
    if (__builtin_expect(*at != '"', false)) {
        return wm_json_rest_of_string(reader, start, at, contents);
    }
    if (contents) {
        *at = '\0';
        *contents = (wm_bytes){start, (size_t)(at - start)};
    }
    return at + 1;
}

WM_INLINE bool wm_json_is_digit(char c) {
    return (unsigned char)(c - '0') < 10;
}

WM_INLINE char *wm_json_digits(wm_reader *reader, char *at) {
    if (!wm_json_is_digit(*at)) {
        return wm_json_fail(reader, at, "expected a digit");
    }
    do {
        at++;
    } while (wm_json_is_digit(*at));
    return at;
}

WM_INLINE char *wm_json_number(wm_reader *reader, char *at) {
    at += *at == '-';
    at = *at == '0' ? at + 1 : wm_json_digits(reader, at);
    return at && (*at == '.' || (*at | 0x20) == 'e') ? wm_json_rest_of_number(reader, at) : at;
}

WM_INLINE char *wm_json_word(wm_reader *reader, char *at) {
    if (memcmp(at, "null", 4) == 0 || memcmp(at, "true", 4) == 0) {
        return at + 4;
    }
    return memcmp(at, "false", 5) == 0 ? at + 5 : wm_json_fail(reader, at, "expected a value");
}

#endif
