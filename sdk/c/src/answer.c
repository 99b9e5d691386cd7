// Writes the answer to a message.
#include "pack.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL_SIZE = 4 * 1024, KEPT_SIZE = 64 * 1024 };

_Static_assert(WM_DONE == 0 && WM_RETRY == 1 && WM_REJECT == 2 && WM_UNAVAILABLE == 3, "the contract's numbers");

__attribute__((noinline)) static void grow(wm_packed_answer *answer, uint64_t more) {
    // Half as much again as is written, so that one large output takes no more than it needs.
    const uint64_t capacity = more + answer->size + answer->size / 2 + SMALL_SIZE;
    char *grown = capacity <= INT32_MAX ? realloc(answer->data, (size_t)capacity) : NULL;
    if (!grown) {
        wm_panic("out of memory: cannot allocate %llu bytes", (unsigned long long)capacity);
    }
    answer->data = grown;
    answer->capacity = (size_t)capacity;
}

// Returns where the next `size` bytes go.
static char *extend(wm_packed_answer *answer, uint64_t size) {
    if (size > answer->capacity - answer->size) {
        grow(answer, size);
    }
    char *at = answer->data + answer->size;
    answer->size += (size_t)size;
    return at;
}

static char *put(char *at, wm_bytes field) {
    if (!field.data) {
        return at;
    }
    memcpy(at, field.data, field.size);
    return at + field.size;
}

// Capped, so that no sum of sizes wraps. `grow` refuses one that large.
static uint64_t size_of(wm_bytes field) {
    return !field.data ? 0 : field.size < INT32_MAX ? field.size : INT32_MAX;
}

static uint32_t length_of(wm_bytes field) {
    return field.data ? (uint32_t)field.size : WM_ABSENT;
}

void wm_answer_begin(wm_packed_answer *answer) {
    answer->size = 0;
    answer->output_count = 0;
    (void)extend(answer, sizeof(wm_done_head));
}

void wm_answer_add(wm_packed_answer *answer, const wm_output *output) {
    const wm_bytes topic = wm_str(output->topic);
    // The engine refuses any negative number here, so one that would read as absent is moved by one.
    const wm_output_head head = {
        .timestamp = output->has_timestamp ? output->timestamp + (output->timestamp == WM_NO_TIMESTAMP) : WM_NO_TIMESTAMP,
        .partition = output->has_partition ? output->partition + (output->partition == WM_NO_PARTITION) : WM_NO_PARTITION,
        .topic_size = length_of(topic),
        .key_size = length_of(output->key),
        .value_size = length_of(output->value),
        .header_count = (uint32_t)output->header_count,
    };
    char *at = extend(answer, sizeof head + size_of(topic) + size_of(output->key));
    memcpy(at, &head, sizeof head);
    put(put(at + sizeof head, topic), output->key);

    for (size_t i = 0; i < output->header_count; i++) {
        const wm_bytes key = wm_str(output->headers[i].key);
        const wm_bytes value = output->headers[i].value;
        const wm_header_head sizes = {length_of(key), length_of(value)};
        at = extend(answer, sizeof sizes + size_of(key) + size_of(value));
        memcpy(at, &sizes, sizeof sizes);
        put(put(at + sizeof sizes, key), value);
    }
    put(extend(answer, size_of(output->value)), output->value);
    answer->output_count++;
}

void wm_answer_end(wm_packed_answer *answer, const wm_result *result) {
    if (result->outcome == WM_DONE) {
        const wm_done_head head = {WM_DONE, answer->output_count};
        memcpy(answer->data, &head, sizeof head);
        return;
    }
    const wm_bytes reason = wm_str(result->reason);
    const wm_failure_head head = {
        .outcome = result->outcome,
        .after_ms = result->has_after ? result->after_ms - (result->after_ms == WM_ABSENT) : WM_ABSENT,
        .reason_size = (uint32_t)reason.size,
    };
    answer->size = 0;
    char *at = extend(answer, sizeof head + size_of(reason));
    memcpy(at, &head, sizeof head);
    put(at + sizeof head, reason);
}

void wm_answer_reopen(wm_packed_answer *answer, wm_bytes done) {
    wm_done_head head;
    memcpy(&head, done.data, sizeof head);
    answer->size = 0;
    answer->output_count = head.output_count;
    put(extend(answer, done.size), done);
}

void wm_answer_trim(wm_packed_answer *answer) {
    if (answer->capacity > KEPT_SIZE) {
        free(answer->data);
        *answer = (wm_packed_answer){0};
    }
}
