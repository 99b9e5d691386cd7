// Write wasmill handlers in C: define `wm_init`, and either `wm_handle` or a `WM_BATCH_HANDLER`.
//
// Nothing that the SDK gives you is yours to free. What it gives during `wm_init` lasts as long as
// the instance. What it gives during `wm_handle`, a batch or a timer lasts until that call returns.
//
// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef WASMILL_H
#define WASMILL_H

#include "wasmill/bytes.h"
#include "wasmill/json.h"
#include "wasmill/view.h"

// Keys may repeat, and order is kept.
typedef struct {
    const char *key;
    wm_bytes value;
} wm_header;

// One Kafka record. An absent key or value differs from an empty one: its `data` is NULL.
typedef struct {
    const char *topic;
    int32_t partition;
    int64_t offset;
    bool has_timestamp;
    int64_t timestamp; // Milliseconds since the Unix epoch.
    wm_bytes key;
    wm_bytes value;
    const wm_header *headers;
    size_t header_count;
    uint32_t attempt; // 1 on the first try, and again after a restart or a move to another node.
} wm_message;

// A record to produce. All zeros is a tombstone without a key, for the subscription's `output`.
typedef struct {
    const char *topic;  // NULL is the subscription's `output`. Any other must be in `allow.topics`.
    bool has_partition; // Without one, it is chosen from the key.
    int32_t partition;
    bool has_timestamp; // Without one, it is the message's own.
    int64_t timestamp;
    wm_bytes key;
    wm_bytes value;
    const wm_header *headers;
    size_t header_count;
} wm_output;

typedef enum { WM_DONE, WM_RETRY, WM_REJECT, WM_UNAVAILABLE } wm_outcome;

typedef struct {
    wm_outcome outcome;
    const char *reason;
    bool has_after; // Without a wait, the subscription's backoff applies.
    uint32_t after_ms;
} wm_result;

// You define this. It runs once on each instance, with the subscription's `settings` table.
// Any failure makes the engine refuse the handler and show the reason. Unknown settings are ignored.
wm_result wm_init(const wm_json *settings);

// You define this. It runs once for each try of each message.
wm_result wm_handle(const wm_message *message);

// The message is handled, and what was emitted is to be produced.
WM_MUST_USE wm_result wm_done(void);
// Another try may succeed. It spends one attempt.
WM_MUST_USE WM_PRINTF(1) wm_result wm_retry(const char *format, ...);
// No try will succeed, so `on_failure` applies at once.
WM_MUST_USE WM_PRINTF(1) wm_result wm_reject(const char *format, ...);
// Something that the handler needs is down. It spends no attempt, and slows the whole subscription.
WM_MUST_USE WM_PRINTF(1) wm_result wm_unavailable(const char *format, ...);
// Sets the wait before the next try. Only a retry and an `unavailable` have one.
WM_MUST_USE wm_result wm_after(uint32_t milliseconds, wm_result failure);

// Returns from the calling function if `expression` is a failure.
#define WM_TRY(expression)                            \
    do {                                              \
        const wm_result wm_tried_ = (expression);     \
        if (wm_tried_.outcome != WM_DONE) {           \
            return wm_tried_;                         \
        }                                             \
    } while (0)

// Handles one message or more, of one partition, in order. It returns `wm_results()`, or one outcome for
// all: a failure, which drops what was emitted and added, or `wm_done()`, if nothing was.
typedef wm_result wm_batch_function(const wm_message *messages, size_t count);

// Write `WM_BATCH_HANDLER(function);` in place of a `wm_handle`, to run under `[batch]`.
// Without `[batch]`, the function gets one message at a time.
#define WM_BATCH_HANDLER(function)                   \
    wm_result wm_handle(const wm_message *message) { \
        return wm_handle_as_batch(message);          \
    }                                                \
    wm_batch_function *wm_batch_handler = (function)

// Gives the batch's next message its result. Its outputs are those emitted since the result before.
void wm_add_result(wm_result result);
// Each message has the result that was added for it. Too few or too many results are a fault.
WM_MUST_USE wm_result wm_results(void);

// Only for `WM_BATCH_HANDLER`.
extern wm_batch_function *wm_batch_handler;
wm_result wm_handle_as_batch(const wm_message *message);

// The value as text. A tombstone, or a value that is not UTF-8, is rejected.
WM_MUST_USE wm_result wm_message_text(const wm_message *message, wm_bytes *text);
// The value read as JSON. A tombstone, or a value that does not parse, is rejected.
WM_MUST_USE wm_result wm_message_json(const wm_message *message, const wm_json **json);
// The value as a view of a JSON object. It rejects what `wm_message_json` does, and a value of any other type.
WM_MUST_USE wm_result wm_message_view(const wm_message *message, wm_view **view);
// The value of the last header with this key. It is absent if there is none.
wm_bytes wm_message_header(const wm_message *message, const char *key);

// An output with the message's key and headers, and this value.
WM_MUST_USE wm_output wm_output_from(const wm_message *message, wm_bytes value);
// Adds a header after those that are there. It copies neither the key nor the value.
void wm_add_header(wm_output *output, const char *key, wm_bytes value);
// Adds an output to the present call, which drops it if it fails.
// It copies all that `output` points to, so that may be on the stack or used again.
void wm_emit(wm_output output);

typedef enum { WM_DEBUG, WM_INFO, WM_WARN, WM_ERROR } wm_level;

// Writes to the engine's log, tagged with the subscription and the present message.
WM_PRINTF(2) void wm_log(wm_level level, const char *format, ...);
// Adds to a counter that the engine serves as `wasmill_handler_count_total{name="..."}`.
void wm_count(const char *name, uint64_t amount);
// Ends the call as a fault, whose report has this text and the line. The instance is dropped.
// It takes the arguments of `printf`.
#define wm_panic(...) wm_panic_at(__FILE__, __LINE__, __VA_ARGS__)
WM_PRINTF(3) _Noreturn void wm_panic_at(const char *file, int line, const char *format, ...);

// Last, since it needs `wm_result`.
#include "wasmill/state.h"

#endif
