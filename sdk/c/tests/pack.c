// Packs of several messages, and their answers. The bytes are spelled out here, apart from the SDK's structs.
#include "../src/pack.h"
#include "check.h"

#include <stdlib.h>

typedef struct {
    char data[1024];
    size_t size;
} buffer;

static void number(buffer *to, int64_t value, size_t size) {
    for (size_t i = 0; i < size; i++) {
        to->data[to->size++] = (char)((uint64_t)value >> 8 * i);
    }
}

static void length(buffer *to, const char *text) {
    number(to, text ? (int64_t)strlen(text) : -1, 4);
}

static void bytes(buffer *to, const char *text) {
    while (text && *text) {
        to->data[to->size++] = *text++;
    }
}

typedef struct {
    const char *topic;
    const char *key;
    const char *value;
    const char *headers[2][2];
} record;

// What a message and an output have in common.
static void fields(buffer *to, record from) {
    const int count = !!from.headers[0][0] + !!from.headers[1][0];
    length(to, from.topic);
    length(to, from.key);
    length(to, from.value);
    number(to, count, 4);
    bytes(to, from.topic);
    bytes(to, from.key);
    for (int i = 0; i < count; i++) {
        length(to, from.headers[i][0]);
        length(to, from.headers[i][1]);
        bytes(to, from.headers[i][0]);
        bytes(to, from.headers[i][1]);
    }
    bytes(to, from.value);
}

// With no more room than is asked for, so that a sanitizer sees any use of more.
static char *pack_of(const record *records, size_t count) {
    buffer pack = {0};
    number(&pack, (int64_t)count, 4);
    for (size_t i = 0; i < count; i++) {
        number(&pack, 0x1000000fe + (int64_t)i, 8);
        number(&pack, i % 2 ? INT64_MIN : -5, 8);
        number(&pack, 7, 4);
        number(&pack, 1 + (int64_t)i, 4);
        fields(&pack, records[i]);
    }
    char *exact = malloc(pack.size + 1);
    CHECK(exact);
    return memcpy(exact, pack.data, pack.size);
}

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

static void done(buffer *to, int outputs) {
    number(to, 0, 4);
    number(to, outputs, 4);
}

static void echo(buffer *to, record message) {
    number(to, INT64_MIN, 8);
    number(to, INT32_MIN, 4);
    message.topic = NULL;
    fields(to, message);
}

static void failure(buffer *to, int kind, int64_t after, const char *reason) {
    number(to, kind, 4);
    number(to, after, 4);
    length(to, reason);
    bytes(to, reason);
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
