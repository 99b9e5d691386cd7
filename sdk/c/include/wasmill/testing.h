// For a handler's native tests: these stand in for the engine. They are not thread-safe.
//
// Keep tests in a subfolder, so that `wasmill build` leaves them out, and run them with:
//
//   cc -fsanitize=address,undefined -I .wasmill/sdk/c/include handler.c tests/*.c .wasmill/sdk/c/src/*.c && ./a.out
#ifndef WASMILL_TESTING_H
#define WASMILL_TESTING_H

#include "../wasmill.h"
#include "http.h"

// Valid until the next `wm_test_init`, `wm_test_handle`, `wm_test_handle_batch` or `wm_test_advance_to`.
typedef struct {
    wm_result result;
    const wm_output *outputs;
    size_t output_count;
} wm_answer;

// Clears the log, the counters and all state, and calls `wm_init` with this JSON object.
wm_result wm_test_init(const char *settings);
// Calls `wm_handle`. The message and what it points to must not come from an earlier call's memory.
wm_answer wm_test_handle(wm_message message);
// Calls the `WM_BATCH_HANDLER` with one message or more, and returns `count` answers. An outcome for all is in each.
const wm_answer *wm_test_handle_batch(const wm_message *messages, size_t count);
// What was logged since `wm_test_init`, as lines of the form "warn: text\n".
const char *wm_test_log(void);
uint64_t wm_test_counter(const char *name);

// State is in memory. Any name is a store or a table, nothing expires, and one clock stands for both. It starts at 0.
// `wm_test_handle` moves it on to the message's timestamp, and keeps the changes of a call that succeeds.

// Moves the clock on, fires the timers that are due by then, the earliest first, and returns their outputs.
// Nothing else fires one. It stops at a timer that fails, which stays set, and returns that with the outputs so far.
wm_answer wm_test_advance_to(int64_t time);
// Sets a table's value for `key`. An absent value removes the key, as a tombstone does.
void wm_test_fill_table(const char *table, wm_bytes key, wm_bytes value);
// What a store holds for this message key and name. It lasts as long as an answer.
wm_bytes wm_test_stored(const char *store, wm_bytes key, const char *name);

// Answers a request in place of the network: fills in `*response`, which starts as an empty 200, or returns a failure.
typedef wm_result wm_test_server(const wm_http_request *request, wm_http_response *response);
// Sends each valid request to `server` from now on. While there is none, a request panics.
void wm_test_serve(wm_test_server *server);

#endif
