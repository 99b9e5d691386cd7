// Stores, timers and tables. <wasmill.h> includes this.
//
// Stores and timers are those of the present message's key, and changes count only if the call succeeds.
// The engine ends a call that breaks a rule, as with an unknown store, a value over `max_value` or a message
// without a key. A name that is NULL or not UTF-8 is a panic.
#ifndef WASMILL_STATE_H
#define WASMILL_STATE_H

#include "../wasmill.h"

// The value with this name, followed by a NUL. It is absent if there is none.
WM_MUST_USE wm_bytes wm_store_get(const char *store, const char *name);
// Sets `*json` to the value read as JSON, or to NULL if there is none. One that does not parse is rejected.
WM_MUST_USE wm_result wm_store_get_json(const char *store, const char *name, const wm_json **json);
// Stores a copy, and the store's `ttl` counts from here. An absent value deletes.
void wm_store_put(const char *store, const char *name, wm_bytes value);
void wm_store_delete(const char *store, const char *name);

// The latest value that a table's topic has for `key`, followed by a NUL. It is absent if there is none,
// or if `key` is absent.
WM_MUST_USE wm_bytes wm_table_get(const char *table, wm_bytes key);
WM_MUST_USE wm_result wm_table_get_json(const char *table, wm_bytes key, const wm_json **json);

// Room for one value at a time, so that a loop of reads takes no more memory than a few of its largest.
// Start from `wm_buffer buffer = {0};` in each call, and leave the fields alone. The SDK frees it.
typedef struct {
    char *data;
    size_t capacity;
} wm_buffer;

// Like the functions above, but the value lasts only until the next read into the same buffer.
WM_MUST_USE wm_bytes wm_store_get_into(wm_buffer *buffer, const char *store, const char *name);
WM_MUST_USE wm_bytes wm_table_get_into(wm_buffer *buffer, const char *table, wm_bytes key);

typedef enum {
    WM_WALL_CLOCK,
    WM_MESSAGE_CLOCK, // The highest timestamp that the partition has had up to the present message.
} wm_clock;

// Times are in milliseconds since the Unix epoch.
WM_MUST_USE int64_t wm_now(wm_clock clock);
// Has the `WM_TIMER_HANDLER` called once `clock` reaches `at`. It replaces any timer of that name.
void wm_set_timer(const char *name, wm_clock clock, int64_t at);
void wm_cancel_timer(const char *name);

// A timer that is due.
typedef struct {
    const char *name;
    wm_bytes key;
    int64_t at; // The time that it was set for.
} wm_timer;

// Runs with the state of the timer's key. It emits and returns as `wm_handle` does.
typedef wm_result wm_timer_function(const wm_timer *timer);

// Write `WM_TIMER_HANDLER(function);` beside a `wm_handle` that sets timers.
#define WM_TIMER_HANDLER(function) wm_timer_function *wm_timer_handler = (function)

// Only for `WM_TIMER_HANDLER`.
extern wm_timer_function *wm_timer_handler;

#endif
