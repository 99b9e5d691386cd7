// Shared by the SDK's own files.
#ifndef WASMILL_INTERNAL_H
#define WASMILL_INTERNAL_H

#include <stdarg.h>
#include <wasmill/testing.h>

// Room for `count` items. Panics if that overflows.
void *wm_alloc_array(size_t count, size_t size);
// Makes everything allocated so far permanent.
void wm_arena_keep(void);
// Frees everything allocated since `wm_arena_keep`.
void wm_arena_reset(void);

// A copy followed by a NUL. Absent stays absent.
wm_bytes wm_copy(wm_bytes bytes);
__attribute__((format(printf, 1, 0))) wm_bytes wm_vformat(const char *format, va_list arguments);

// The length of the character at `at`, which is before `end`, or 0 if it is not UTF-8.
size_t wm_utf8_length(const char *at, const char *end);
bool wm_utf8_valid(wm_bytes bytes);
// `bytes` itself, or a copy with U+FFFD for each bad byte.
wm_bytes wm_utf8_repair(wm_bytes bytes);

// Calls `wm_init`, the same for the engine and for a native test.
wm_result wm_call_init(wm_bytes settings);

// From glue.c in WebAssembly, and from testing.c natively.
void wm_host_log(wm_level level, const char *text, size_t size);
void wm_host_count(const char *name, size_t size, uint64_t amount);

// While this is on, the strings and lists that an import returns are put in the arena, each followed by a NUL.
void wm_host_results_in_arena(bool enabled);

#endif
