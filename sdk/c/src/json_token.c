// Escapes, characters beyond ASCII, fractions and exponents.
#include "json_token.h"

char *wm_json_rest_of_number(wm_reader *reader, char *at) {
    if (*at == '.') {
        at = wm_json_digits(reader, at + 1);
    }
    if (!at || (*at != 'e' && *at != 'E')) {
        return at;
    }
    return wm_json_digits(reader, at + (at[1] == '+' || at[1] == '-' ? 2 : 1));
}

static char *hex4(wm_reader *reader, char *at, uint32_t *code) {
    *code = 0;
    for (int i = 0; i < 4; i++, at++) {
        const uint32_t c = (unsigned char)*at;
        if (c >= '0' && c <= '9') {
            *code = *code << 4 | (c - '0');
        } else if ((c | 0x20) >= 'a' && (c | 0x20) <= 'f') {
            *code = *code << 4 | ((c | 0x20) - 'a' + 10);
        } else {
            return wm_json_fail(reader, at, "expected a hex digit");
        }
    }
    return at;
}

// Reads what follows a backslash.
static char *escape(wm_reader *reader, char *at, uint32_t *code) {
    static const unsigned char meanings[256] = {
        ['"'] = '"', ['\\'] = '\\', ['/'] = '/', ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t'};
    *code = meanings[(unsigned char)*at];
    if (*code) {
        return at + 1;
    }
    if (*at != 'u') {
        return wm_json_fail(reader, at, "unknown escape");
    }
    at = hex4(reader, at + 1, code);
    if (!at || *code < 0xd800 || *code > 0xdfff) {
        return at;
    }
    if (*code > 0xdbff || at[0] != '\\' || at[1] != 'u') {
        return wm_json_fail(reader, at, "unpaired surrogate");
    }
    uint32_t low = 0;
    at = hex4(reader, at + 2, &low);
    if (!at || low < 0xdc00 || low > 0xdfff) {
        return wm_json_fail(reader, at ? at : reader->error_at, "unpaired surrogate");
    }
    *code = 0x10000 + ((*code - 0xd800) << 10) + (low - 0xdc00);
    return at;
}

static size_t encode(uint32_t code, char *out) {
    static const uint32_t leads[] = {[2] = 0xc0, [3] = 0xe0, [4] = 0xf0};
    const size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, code >>= 6) {
        out[i] = (char)(0x80 | (code & 0x3f));
    }
    out[0] = (char)(leads[length] | code);
    return length;
}

// Skips to the next quote or backslash.
static char *characters(wm_reader *reader, char *at) {
    while (*at != '"' && *at != '\\') {
        if ((signed char)*at >= ' ') {
            at = wm_json_plain(at);
        } else if ((signed char)*at >= 0) {
            return wm_json_fail(reader, at, at == reader->end ? "unfinished string" : "control character in a string");
        } else {
            const size_t length = wm_utf8_length(at, reader->end);
            if (!length) {
                return wm_json_fail(reader, at, "invalid UTF-8");
            }
            at += length;
        }
    }
    return at;
}

// No escape is shorter than what it stands for, so `out` never overtakes `at`.
char *wm_json_rest_of_string(wm_reader *reader, char *start, char *at, wm_bytes *contents) {
    char *out = at;
    for (;;) {
        char *stop = characters(reader, at);
        if (!stop) {
            return NULL;
        }
        if (contents && out != at && stop != at) {
            memmove(out, at, (size_t)(stop - at));
        }
        out += stop - at;
        if (*stop == '"') {
            at = stop + 1;
            break;
        }
        uint32_t code = 0;
        at = escape(reader, stop + 1, &code);
        if (!at) {
            return NULL;
        }
        out += encode(code, out);
    }
    if (contents) {
        *out = '\0';
        *contents = (wm_bytes){start, (size_t)(out - start)};
    }
    return at;
}
