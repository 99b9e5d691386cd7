// The engine's stand-in for native tests.
#include "http_internal.h"
#include "pack.h"
#include "state_internal.h"

#ifndef __wasm__

#include <stdlib.h>
#include <string.h>

typedef struct counter {
    struct counter *next;
    uint64_t total;
    char name[];
} counter;

static counter *counters;
static char *log_text;
static size_t log_size;
static wm_test_server *test_server;
static bool initialising;

static void *resize(void *old, size_t size) {
    void *memory = realloc(old, size);
    if (!memory) {
        wm_panic("out of memory");
    }
    return memory;
}

static counter *find(wm_bytes name) {
    counter *found = counters;
    while (found && !wm_equals(name, found->name)) {
        found = found->next;
    }
    return found;
}

void wm_host_log(wm_level level, const char *text, size_t size) {
    static const char *const names[] = {"debug", "info", "warn", "error"};
    const wm_bytes line = wm_format("%s: %.*s\n", names[level], (int)size, text);
    log_text = resize(log_text, log_size + line.size + 1);
    memcpy(log_text + log_size, line.data, line.size + 1);
    log_size += line.size;
}

void wm_host_count(const char *name, size_t size, uint64_t amount) {
    counter *found = find((wm_bytes){name, size});
    if (!found) {
        found = resize(NULL, sizeof *found + size + 1);
        found->next = counters;
        found->total = 0;
        memcpy(found->name, name, size);
        found->name[size] = '\0';
        counters = found;
    }
    found->total = amount > UINT64_MAX - found->total ? UINT64_MAX : found->total + amount;
}

static const wm_header *copy_headers(const wm_header *headers, size_t count) {
    wm_header *copies = wm_alloc_array(count, sizeof *copies);
    for (size_t i = 0; i < count; i++) {
        copies[i] = (wm_header){headers[i].key, wm_copy(headers[i].value)};
    }
    return copies;
}

void wm_test_serve(wm_test_server *server) {
    test_server = server;
}

wm_result wm_host_send(const wm_http_request *request, const wm_url *url, wm_http_response *response) {
    if (initialising) {
        return wm_http_failure(url->origin, WM_HTTP_REQUEST_DENIED);
    }
    if (!test_server) {
        wm_panic("a native test has no network: call wm_test_serve");
    }
    wm_http_response served = {.status = 200};
    WM_TRY(test_server(request, &served));
    response->status = served.status;
    response->headers = copy_headers(served.headers, served.header_count);
    response->header_count = served.header_count;
    if (served.body.data && !request->status_only) {
        response->body = wm_copy(served.body);
    }
    return wm_done();
}

const char *wm_test_log(void) {
    return log_size ? log_text : "";
}

uint64_t wm_test_counter(const char *name) {
    const counter *found = find(wm_str(name));
    return found ? found->total : 0;
}

wm_result wm_test_init(const char *settings) {
    log_size = 0;
    while (counters) {
        counter *next = counters->next;
        free(counters);
        counters = next;
    }
    wm_test_state_clear();
    initialising = true;
    const wm_result result = wm_call_init(wm_str(settings));
    initialising = false;
    return result;
}

static wm_output read_output(char **at) {
    wm_output_head head;
    memcpy(&head, *at, sizeof head);
    *at += sizeof head;
    wm_output output = {.header_count = head.header_count};
    output.has_partition = head.partition != WM_NO_PARTITION;
    output.partition = output.has_partition ? head.partition : 0;
    output.has_timestamp = head.timestamp != WM_NO_TIMESTAMP;
    output.timestamp = output.has_timestamp ? head.timestamp : 0;
    output.topic = wm_pack_field(at, head.topic_size).data;
    output.key = wm_pack_field(at, head.key_size);
    output.headers = wm_pack_headers(at, head.header_count);
    output.value = wm_pack_field(at, head.value_size);
    return output;
}

static wm_answer read_answer(wm_result result, wm_bytes packed) {
    wm_done_head head;
    memcpy(&head, packed.data, sizeof head);
    if (head.outcome != WM_DONE || !head.output_count) {
        return (wm_answer){.result = result};
    }
    wm_output *outputs = wm_alloc_array(head.output_count, sizeof *outputs);
    char *at = (char *)packed.data + sizeof head;
    for (uint32_t i = 0; i < head.output_count; i++) {
        outputs[i] = read_output(&at);
    }
    return (wm_answer){result, outputs, head.output_count};
}

static wm_message as_delivered(wm_message message) {
    // Copied, to be followed by a NUL as in the engine.
    message.headers = copy_headers(message.headers, message.header_count);
    message.key = wm_copy(message.key);
    message.value = wm_copy(message.value);
    message.topic = message.topic ? message.topic : "test";
    message.attempt = message.attempt ? message.attempt : 1;
    if (message.has_timestamp) {
        wm_test_state_move_clock(message.timestamp);
    }
    return message;
}

wm_answer wm_test_handle(wm_message message) {
    wm_arena_reset();
    message = as_delivered(message);
    wm_bytes packed;
    wm_test_state_begin(message.key);
    const wm_result result = wm_call_handle(&message, &packed);
    wm_test_state_end(result.outcome == WM_DONE);
    return read_answer(result, packed);
}

static wm_answer fire(const wm_message *timer) {
    wm_bytes packed;
    wm_test_state_begin(timer->key);
    wm_host_cancel_timer(timer->value);
    const wm_result result = wm_call_timer(timer, &packed);
    wm_test_state_end(result.outcome == WM_DONE);
    return read_answer(result, packed);
}

wm_answer wm_test_advance_to(int64_t time) {
    wm_arena_reset();
    wm_test_state_move_clock(time);
    wm_answer all = {.result = {.outcome = WM_DONE, .reason = ""}};
    wm_output *gathered = NULL;
    wm_message timer;
    while (all.result.outcome == WM_DONE && wm_test_state_next_due(&timer)) {
        const wm_answer answer = fire(&timer);
        all.result = answer.result;
        for (size_t i = 0; i < answer.output_count; i++) {
            gathered = resize(gathered, (all.output_count + 1) * sizeof *gathered);
            gathered[all.output_count++] = answer.outputs[i];
        }
    }
    if (gathered) {
        const size_t size = all.output_count * sizeof *gathered;
        all.outputs = memcpy(wm_alloc(size), gathered, size);
        free(gathered);
    }
    return all;
}

const wm_answer *wm_test_handle_batch(const wm_message *messages, size_t count) {
    if (!wm_batch_handler) {
        wm_panic("wm_test_handle_batch: there is no WM_BATCH_HANDLER");
    }
    if (!count) {
        wm_panic("wm_test_handle_batch: a batch has at least one message");
    }
    wm_arena_reset();
    wm_message *delivered = wm_alloc_array(count, sizeof *delivered);
    for (size_t i = 0; i < count; i++) {
        delivered[i] = as_delivered(messages[i]);
    }
    const wm_batch_answers held = wm_call_batch(delivered, count);
    wm_answer *answers = wm_alloc_array(count, sizeof *answers);
    for (size_t i = 0; i < count; i++) {
        const wm_held_answer *answer = &held.answers[held.is_for_all ? 0 : i];
        answers[i] = read_answer(answer->result, answer->packed);
    }
    return answers;
}

#endif
