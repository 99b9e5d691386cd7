// Reading a parsed value.
#include "internal.h"

#include <math.h>
#include <stdlib.h>

const uint64_t wm_powers_of_ten[20] = {
    1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000, 10000000000, 100000000000,
    1000000000000, 10000000000000, 100000000000000, 1000000000000000, 10000000000000000, 100000000000000000,
    1000000000000000000, 10000000000000000000U,
};

bool wm_json_is(const wm_json *json, wm_json_type type) {
    return json && json->type == type;
}

const wm_json *wm_json_get(const wm_json *object, const char *key) {
    if (!wm_json_is(object, WM_JSON_OBJECT)) {
        return NULL;
    }
    const wm_bytes name = wm_key(key);
    const wm_json *found = NULL;
    for (const wm_json *member = object->first; member; member = member->next) {
        if (wm_same_key(member->key, name)) {
            found = member;
        }
    }
    return found;
}

bool wm_json_bool(const wm_json *json, bool *value) {
    if (!wm_json_is(json, WM_JSON_BOOL)) {
        return false;
    }
    *value = json->source.data[0] == 't';
    return true;
}

bool wm_json_string(const wm_json *json, wm_bytes *value) {
    if (!wm_json_is(json, WM_JSON_STRING)) {
        return false;
    }
    *value = json->string;
    return true;
}

bool wm_json_int(const wm_json *json, int64_t *value) {
    if (!wm_json_is(json, WM_JSON_NUMBER)) {
        return false;
    }
    const bool negative = json->source.data[0] == '-';
    // With no leading zeros, 20 digits are out of range, and 19 cannot wrap a `uint64_t`.
    if (json->source.size - negative > 19) {
        return false;
    }
    uint64_t magnitude = 0;
    const char *end = json->source.data + json->source.size;
    for (const char *at = json->source.data + negative; at != end; at++) {
        const uint64_t digit = (uint64_t)(unsigned char)*at - '0';
        if (digit > 9) {
            return false;
        }
        magnitude = magnitude * 10 + digit;
    }
    if (magnitude > (uint64_t)INT64_MAX + negative) {
        return false;
    }
    *value = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

// A short number without an exponent is one exact `double` divided by another, which rounds as `strtod` does.
static bool short_double(wm_bytes text, double *value) {
    const bool negative = text.data[0] == '-';
    if (text.size - negative > WM_EXACT_DIGITS) {
        return false;
    }
    uint64_t digits = 0;
    size_t decimals = 0;
    for (size_t i = negative; i < text.size; i++) {
        const char c = text.data[i];
        if (c == '.') {
            decimals = text.size - i - 1;
        } else if (c >= '0' && c <= '9') {
            digits = digits * 10 + (uint64_t)(c - '0');
        } else {
            return false;
        }
    }
    const double magnitude = (double)digits / (double)wm_powers_of_ten[decimals];
    *value = negative ? -magnitude : magnitude;
    return true;
}

bool wm_json_double(const wm_json *json, double *value) {
    if (!wm_json_is(json, WM_JSON_NUMBER)) {
        return false;
    }
    if (short_double(json->source, value)) {
        return true;
    }
    const double parsed = strtod(wm_copy(json->source).data, NULL);
    if (!isfinite(parsed)) {
        return false;
    }
    *value = parsed;
    return true;
}
