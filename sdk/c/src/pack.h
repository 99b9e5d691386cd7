// The bytes of a packed call, as docs/reference/contract.md lays them out: messages in, and one answer out for each.
#ifndef WASMILL_PACK_H
#define WASMILL_PACK_H

#include "internal.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie in memory");

#define WM_ABSENT UINT32_MAX
#define WM_ALL_MESSAGES UINT32_MAX
#define WM_NO_TIMESTAMP INT64_MIN
#define WM_NO_PARTITION INT32_MIN

// What comes before the bytes of a message, an output and a header, and before the rest of an answer.
typedef struct __attribute__((packed)) {
    int64_t offset;
    int64_t timestamp;
    int32_t partition;
    uint32_t attempt;
    uint32_t topic_size;
    uint32_t key_size;
    uint32_t value_size;
    uint32_t header_count;
} wm_message_head;

typedef struct __attribute__((packed)) {
    int64_t timestamp;
    int32_t partition;
    uint32_t topic_size;
    uint32_t key_size;
    uint32_t value_size;
    uint32_t header_count;
} wm_output_head;

typedef struct {
    uint32_t key_size;
    uint32_t value_size;
} wm_header_head;

typedef struct {
    uint32_t outcome;
    uint32_t output_count;
} wm_done_head;

typedef struct {
    uint32_t outcome;
    uint32_t after_ms;
    uint32_t reason_size;
} wm_failure_head;

// The messages that the engine has sent. It is trusted, so nothing is checked.
typedef struct {
    char *at;
    uint32_t left;
    unsigned char displaced; // The byte at `at`, where the NUL after the last value now is.
    wm_bytes topic;
} wm_pack;

// `bytes` must have room for one more byte after the pack. Reading changes them.
wm_pack wm_pack_open(char *bytes);
// Returns false after the last message. Its value stays in the pack, and the rest is copied to the arena.
bool wm_pack_next(wm_pack *pack, wm_message *message);
// Each copies what is at `*at` to the arena, and moves past it.
wm_bytes wm_pack_field(char **at, uint32_t size);
const wm_header *wm_pack_headers(char **at, uint32_t count);

// The answer to one message. Start from zeros, and use it again for the next.
typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    uint32_t output_count;
} wm_packed_answer;

void wm_answer_begin(wm_packed_answer *answer);
void wm_answer_add(wm_packed_answer *answer, const wm_output *output);
// A failure replaces the outputs.
void wm_answer_end(wm_packed_answer *answer, const wm_result *result);
// Goes on from `done`, which is a copy of an answer that ended as done.
void wm_answer_reopen(wm_packed_answer *answer, wm_bytes done);
// Gives back the memory of an answer that was large.
void wm_answer_trim(wm_packed_answer *answer);

// The answer that `wm_emit` adds to, which it may only while `wm_handling` is set.
extern wm_packed_answer wm_answer_now;
extern bool wm_handling;
// Checks a result of the author's, gives it a reason that is UTF-8, and flushes what was printed.
void wm_conclude(wm_result *result);

// Calls `wm_handle`, the same for the engine and for a native test. `*answer` lasts until the next call.
wm_result wm_call_handle(const wm_message *message, wm_bytes *answer);
// Handles the messages of a pack until `finish` returns false.
void wm_call_pack(char *bytes, bool (*finish)(uint32_t index, const char *answer, size_t size));
// The same two, for messages that stand for timers.
wm_result wm_call_timer(const wm_message *timer, wm_bytes *answer);
void wm_call_timer_pack(char *bytes, bool (*finish)(uint32_t index, const char *answer, size_t size));

// An answer in the arena.
typedef struct {
    wm_result result;
    wm_bytes packed;
} wm_held_answer;

typedef struct {
    bool is_for_all; // Then there is one answer, and otherwise one for each message.
    const wm_held_answer *answers;
} wm_batch_answers;

// Calls the batch function, the same for the engine and for a native test.
wm_batch_answers wm_call_batch(const wm_message *messages, size_t count);
// Handles a pack as one batch.
void wm_call_batch_pack(char *bytes, bool (*finish)(uint32_t index, const char *answer, size_t size));

#endif
