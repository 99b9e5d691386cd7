// For a handler's native tests: these stand in for the engine. They are not thread-safe.
#ifndef WASMILL_TESTING_H
#define WASMILL_TESTING_H

#include "../wasmill.h"
#include "http.h"

// Valid until the next `wm_test_init`, `wm_test_handle` or `wm_test_handle_batch`.
typedef struct {
    wm_result result;
    const wm_output *outputs;
    size_t output_count;
} wm_answer;

// Clears the log and the counters, and calls `wm_init` with this JSON object.
wm_result wm_test_init(const char *settings);
// Calls `wm_handle`. The message and what it points to must not come from an earlier call's memory.
wm_answer wm_test_handle(wm_message message);
// Calls the `WM_BATCH_HANDLER` with one message or more, and returns `count` answers. An outcome for all is in each.
const wm_answer *wm_test_handle_batch(const wm_message *messages, size_t count);
// What was logged since `wm_test_init`, as lines of the form "warn: text\n".
const char *wm_test_log(void);
uint64_t wm_test_counter(const char *name);

// Answers a request in place of the network: fills in `*response`, which starts as an empty 200, or returns a failure.
typedef wm_result wm_test_server(const wm_http_request *request, wm_http_response *response);
// Sends each valid request to `server` from now on. While there is none, a request panics.
void wm_test_serve(wm_test_server *server);

#endif
