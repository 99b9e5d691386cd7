#include "block.h"
#include "internal.h"

#include <stdio.h>
#include <string.h>

wm_bytes wm_str(const char *text) {
    return (wm_bytes){text, text ? strlen(text) : 0};
}

bool wm_equals(wm_bytes bytes, const char *text) {
    return bytes.data && bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

wm_bytes wm_copy(wm_bytes bytes) {
    if (!bytes.data) {
        return (wm_bytes){0};
    }
    // Saturates, so that a size of (size_t)-1 panics rather than wraps.
    char *copy = wm_alloc(bytes.size + (bytes.size < SIZE_MAX));
    memcpy(copy, bytes.data, bytes.size);
    copy[bytes.size] = '\0';
    return (wm_bytes){copy, bytes.size};
}

wm_bytes wm_vformat(const char *format, va_list arguments) {
    char small[256];
    va_list trial;
    va_copy(trial, arguments);
    const int length = vsnprintf(small, sizeof small, format, trial);
    va_end(trial);
    if (length < 0) {
        wm_panic("cannot format \"%s\"", format);
    }
    const size_t size = (size_t)length;
    if (size < sizeof small) {
        return wm_copy((wm_bytes){small, size});
    }
    char *text = wm_alloc(size + 1);
    (void)vsnprintf(text, size + 1, format, arguments);
    return (wm_bytes){text, size};
}

wm_bytes wm_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const wm_bytes text = wm_vformat(format, arguments);
    va_end(arguments);
    return text;
}

size_t wm_utf8_length(const char *at, const char *end) {
    const unsigned char lead = (unsigned char)*at;
    if (lead < 0x80) {
        return 1;
    }
    const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || length > (size_t)(end - at)) {
        return 0;
    }
    uint32_t code = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        const unsigned char byte = (unsigned char)at[i];
        if ((byte & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (byte & 0x3fU);
    }
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

bool wm_utf8_valid(wm_bytes bytes) {
    for (size_t i = 0; i < bytes.size;) {
        const char *at = bytes.data + i;
        size_t length = 1;
        if ((signed char)*at < 0) {
            length = wm_utf8_length(at, bytes.data + bytes.size);
        } else if (bytes.size - i >= WM_BLOCK_SIZE) {
            length = (size_t)__builtin_ctz(wm_block_bits(wm_block_at(at)) | 1U << WM_BLOCK_SIZE);
        }
        if (!length) {
            return false;
        }
        i += length;
    }
    return true;
}

wm_bytes wm_utf8_repair(wm_bytes bytes) {
    if (wm_utf8_valid(bytes)) {
        return bytes;
    }
    char *copy = wm_alloc_array(bytes.size + 1, 3);
    size_t size = 0;
    for (size_t i = 0; i < bytes.size;) {
        const size_t length = wm_utf8_length(bytes.data + i, bytes.data + bytes.size);
        const wm_bytes character = length ? (wm_bytes){bytes.data + i, length} : wm_str("\xef\xbf\xbd");
        memcpy(copy + size, character.data, character.size);
        size += character.size;
        i += length ? length : 1;
    }
    copy[size] = '\0';
    return (wm_bytes){copy, size};
}
