// What a handler reports: its outcome, logs, counters and panics.
#include "internal.h"

#include <stdio.h>
#include <stdlib.h>

wm_result wm_done(void) {
    return (wm_result){.outcome = WM_DONE};
}

#define DEFINE_FAILURE(name, kind)                               \
    wm_result name(const char *format, ...) {                    \
        va_list arguments;                                       \
        va_start(arguments, format);                             \
        const char *reason = wm_vformat(format, arguments).data; \
        va_end(arguments);                                       \
        return (wm_result){.outcome = (kind), .reason = reason}; \
    }

DEFINE_FAILURE(wm_retry, WM_RETRY)
DEFINE_FAILURE(wm_reject, WM_REJECT)
DEFINE_FAILURE(wm_unavailable, WM_UNAVAILABLE)

wm_result wm_after(uint32_t milliseconds, wm_result failure) {
    if (failure.outcome == WM_RETRY || failure.outcome == WM_UNAVAILABLE) {
        failure.has_after = true;
        failure.after_ms = milliseconds;
    }
    return failure;
}

void wm_log(wm_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const wm_bytes text = wm_utf8_repair(wm_vformat(format, arguments));
    va_end(arguments);
    wm_host_log(level, text.data, text.size);
}

void wm_count(const char *name, uint64_t amount) {
    const wm_bytes text = wm_utf8_repair(wm_str(name));
    wm_host_count(text.data, text.size, amount);
}

void wm_panic_at(const char *file, int line, const char *format, ...) {
    // Not from the arena, since running out of memory ends here.
    static char text[1800];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fflush(stdout);
    (void)fprintf(stderr, "%s (%s:%d)\n", text, file, line);
    abort();
}
