// Packs of several messages, and their answers.
#include "../src/pack.h"
#include "layout.h"

#include <stdlib.h>

static bool is(wm_bytes found, const char *text) {
    return text ? wm_equals(found, text) && found.data[found.size] == '\0' : !found.data && !found.size;
}

static const record messages[] = {
    {"orders", "k", "first", {{"a", "1"}, {"a", NULL}}},
    {NULL, NULL, NULL, {{0}}},
    {NULL, "", "", {{"", ""}}},
    {"other", NULL, "last", {{0}}},
};

static void messages_are_read_and_stay_valid(void) {
    char *packed = pack_of(messages, COUNT(messages));
    wm_pack pack = wm_pack_open(packed);
    wm_message *read = wm_alloc_array(COUNT(messages) + 1, sizeof *read);
    for (size_t i = 0; i <= COUNT(messages); i++) {
        CHECK(wm_pack_next(&pack, &read[i]) == (i < COUNT(messages)));
    }
    for (size_t i = 0; i < COUNT(messages); i++) {
        CHECK(strcmp(read[i].topic, i < 3 ? "orders" : "other") == 0);
        CHECK(read[i].offset == 0x1000000fe + (int64_t)i && read[i].partition == 7 && read[i].attempt == i + 1);
        CHECK(read[i].has_timestamp == !(i % 2) && read[i].timestamp == (i % 2 ? 0 : -5));
        CHECK(is(read[i].key, messages[i].key) && is(read[i].value, messages[i].value));
        CHECK(read[i].header_count == (size_t)(!!messages[i].headers[0][0] + !!messages[i].headers[1][0]));
        for (size_t h = 0; h < read[i].header_count; h++) {
            CHECK(is(wm_str(read[i].headers[h].key), messages[i].headers[h][0]));
            CHECK(is(read[i].headers[h].value, messages[i].headers[h][1]));
        }
    }
    free(packed);
}

static size_t handled;

wm_result wm_init(const wm_json *settings) {
    (void)settings;
    return wm_done();
}

wm_result wm_handle(const wm_message *message) {
    handled++;
    if (wm_equals(message->key, "none")) return wm_done();
    wm_emit(wm_output_from(message, message->value));
    if (wm_equals(message->key, "retry")) return wm_retry("again");
    if (wm_equals(message->key, "reject")) return wm_reject("%s", "");
    if (wm_equals(message->key, "down")) return wm_after(UINT32_MAX, wm_unavailable("down"));
    if (wm_equals(message->key, "placed")) {
        wm_emit((wm_output){.topic = "t", .has_partition = true, .partition = INT32_MIN, .has_timestamp = true, .timestamp = 9});
    }
    return wm_done();
}

static buffer answers;
static uint32_t answered;
static uint32_t wanted;

static bool finish(uint32_t index, const char *answer, size_t size) {
    CHECK(index == answered && handled == index + 1);
    memcpy(answers.data + answers.size, answer, size);
    answers.size += size;
    return ++answered < wanted;
}

static bool answers_are(const buffer *expected, const record *records, size_t count, uint32_t stop_after) {
    answers.size = handled = answered = 0;
    wanted = stop_after;
    char *pack = pack_of(records, count);
    wm_call_pack(pack, finish);
    free(pack);
    return handled == stop_after && answers.size == expected->size &&
           memcmp(answers.data, expected->data, answers.size) == 0;
}

static void messages_are_answered_until_finish_returns_false(void) {
    buffer expected = {0};
    for (uint32_t i = 0; i < COUNT(messages); i++) {
        done(&expected, 1);
        echo(&expected, messages[i]);
        CHECK(answers_are(&expected, messages, COUNT(messages), i + 1));
    }
}

static void no_output_reaches_another_answer(void) {
    const record mixed[] = {
        {.topic = "t", .key = "retry"}, {.key = "none"}, {.key = "placed"}, {.key = "reject"}, {.key = "down"}, {.key = "none"},
    };
    buffer expected = {0};
    failure(&expected, 1, -1, "again");
    done(&expected, 0);
    done(&expected, 2);
    echo(&expected, mixed[2]);
    number(&expected, 9, 8);
    number(&expected, INT32_MIN + 1, 4);
    fields(&expected, (record){.topic = "t"});
    failure(&expected, 2, -1, "");
    failure(&expected, 3, -2, "down");
    done(&expected, 0);
    CHECK(answers_are(&expected, mixed, COUNT(mixed), COUNT(mixed)));
}

static void a_large_answer_is_not_kept(void) {
    static const char large[100000];
    wm_packed_answer answer = {0};
    wm_answer_begin(&answer);
    wm_answer_add(&answer, &(wm_output){.value = {large, sizeof large}});
    CHECK(answer.size == 8 + 28 + sizeof large && answer.capacity < sizeof large * 11 / 10);
    wm_answer_trim(&answer);
    CHECK(!answer.data);
}

int main(void) {
    CHECK(wm_test_init("{}").outcome == WM_DONE);
    messages_are_read_and_stay_valid();
    messages_are_answered_until_finish_returns_false();
    no_output_reaches_another_answer();
    a_large_answer_is_not_kept();
    return 0;
}
