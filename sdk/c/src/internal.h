// Shared by the SDK's own files.
#ifndef WASMILL_INTERNAL_H
#define WASMILL_INTERNAL_H

#include <stdarg.h>
#include <string.h>
#include <wasmill/testing.h>

// For the inner loops of JSON, where a call costs as much as the work.
#define WM_INLINE static inline __attribute__((always_inline))

// What is left of the arena's newest block.
typedef struct {
    char *cursor;
    size_t room;
} wm_arena;
extern wm_arena wm_arena_now;
void wm_arena_refill(void);

// `wm_alloc` for a size that is known to be small, and not zero.
WM_INLINE __attribute__((returns_nonnull)) void *wm_alloc_small(size_t size) {
    const size_t alignment = _Alignof(max_align_t);
    size = (size + alignment - 1) / alignment * alignment;
    if (__builtin_expect(size > wm_arena_now.room, false)) {
        wm_arena_refill();
    }
    char *memory = wm_arena_now.cursor;
    wm_arena_now.cursor += size;
    wm_arena_now.room -= size;
    return memory;
}

// Room for `count` items. Panics if that overflows.
void *wm_alloc_array(size_t count, size_t size);
// Makes everything allocated so far permanent.
void wm_arena_keep(void);
// Frees everything allocated since `wm_arena_keep`.
void wm_arena_reset(void);

// `wm_str` for a key. Keys are short, and wasi-libc's `strlen` and `memcmp` are slow to get going.
WM_INLINE wm_bytes wm_key(const char *key) {
#pragma GCC unroll 16
    for (size_t size = 0; size < 16; size++) {
        if (!key[size]) {
            return (wm_bytes){key, size};
        }
    }
    return (wm_bytes){key, strlen(key)};
}

WM_INLINE bool wm_same_key(wm_bytes a, wm_bytes b) {
    if (a.size != b.size) {
        return false;
    }
    // The first and the last part may overlap.
    const size_t size = a.size;
    if (size >= 4 && size <= 8) {
        return memcmp(a.data, b.data, 4) == 0 && memcmp(a.data + size - 4, b.data + size - 4, 4) == 0;
    }
    if (size >= 2 && size < 4) {
        return memcmp(a.data, b.data, 2) == 0 && a.data[size - 1] == b.data[size - 1];
    }
    return memcmp(a.data, b.data, size) == 0;
}

// A copy followed by a NUL. Absent stays absent.
wm_bytes wm_copy(wm_bytes bytes);
__attribute__((format(printf, 1, 0))) wm_bytes wm_vformat(const char *format, va_list arguments);

// The length of the character at `at`, which is before `end`, or 0 if it is not UTF-8.
size_t wm_utf8_length(const char *at, const char *end);
bool wm_utf8_valid(wm_bytes bytes);
// `bytes` itself, or a copy with U+FFFD for each bad byte.
wm_bytes wm_utf8_repair(wm_bytes bytes);

// A new array with one more header, since the old one may be the message's or another output's.
const wm_header *wm_headers_with(const wm_header *headers, size_t count, wm_header added);

// `wm_json_parse`, where only the values in up to `depth` arrays and objects get a node. The rest are checked.
wm_json *wm_json_parse_to(unsigned depth, wm_bytes text, const char **error);
// `outline` is an object that was parsed to a depth of 1.
wm_view *wm_view_of(const wm_json *outline);

// A `double` holds any integer of this many digits, and each of these powers, exactly.
enum { WM_EXACT_DIGITS = 15 };
extern const uint64_t wm_powers_of_ten[20];

// These add to the text without a comma, a key or any check.
void wm_writer_put(wm_writer *writer, const char *data, size_t size);
void wm_writer_put_char(wm_writer *writer, char c);
void wm_writer_put_string(wm_writer *writer, const char *text, size_t size);

// Calls `wm_init`, the same for the engine and for a native test.
wm_result wm_call_init(wm_bytes settings);

// From glue.c in WebAssembly, and from testing.c natively.
void wm_host_log(wm_level level, const char *text, size_t size);
void wm_host_count(const char *name, size_t size, uint64_t amount);

// While this is on, the strings and lists that an import returns are put in the arena, each followed by a NUL.
void wm_host_results_in_arena(bool enabled);

#endif
