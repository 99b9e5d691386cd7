// A batch handler. Each key says what to do with its message, and the first value what to return.
#include "../src/pack.h"
#include "layout.h"

#include <stdlib.h>

wm_result wm_init(const wm_json *settings) {
    (void)settings;
    return wm_done();
}

static wm_result handle_one(const wm_message *message) {
    if (wm_equals(message->key, "none")) return wm_done();
    wm_emit(wm_output_from(message, message->value));
    if (wm_equals(message->key, "twice")) wm_emit(wm_output_from(message, message->value));
    if (wm_equals(message->key, "retry")) return wm_after(5, wm_retry("again\xff"));
    return wm_done();
}

static wm_result handle_batch(const wm_message *messages, size_t count) {
    const wm_bytes order = messages[0].value;
    wm_count("batches", 1);
    if (wm_equals(order, "quiet")) return wm_done();
    for (size_t i = wm_equals(order, "short"); i < count; i++) {
        wm_add_result(handle_one(&messages[i]));
    }
    if (wm_equals(order, "down")) return wm_after(9, wm_unavailable("all of %zu", count));
    if (wm_equals(order, "forgetful")) return wm_done();
    if (wm_equals(order, "long")) wm_add_result(wm_done());
    if (wm_equals(order, "late")) wm_emit((wm_output){0});
    return wm_results();
}

WM_BATCH_HANDLER(handle_batch);

// Each index that `finish` got, and then its answer.
static buffer finished;

static bool finish(uint32_t index, const char *answer, size_t size) {
    number(&finished, index, 4);
    memcpy(finished.data + finished.size, answer, size);
    finished.size += size;
    return false;
}

static bool answers_are(const buffer *expected, const record *records, size_t count) {
    finished.size = 0;
    char *pack = pack_of(records, count);
    wm_call_batch_pack(pack, finish);
    free(pack);
    return finished.size == expected->size && memcmp(finished.data, expected->data, finished.size) == 0;
}

static void each_message_is_answered_whatever_finish_returns(void) {
    const record batch[] = {{"t", "twice", "a", {{"h", "1"}}}, {.key = "retry"}, {.key = "none"}, {.value = "d"}};
    buffer expected = {0};
    number(&expected, 0, 4);
    done(&expected, 2);
    echo(&expected, batch[0]);
    echo(&expected, batch[0]);
    number(&expected, 1, 4);
    failure(&expected, 1, 5, "again\xef\xbf\xbd");
    number(&expected, 2, 4);
    done(&expected, 0);
    number(&expected, 3, 4);
    done(&expected, 1);
    echo(&expected, batch[3]);

    const char *unused = wm_arena_now.cursor;
    CHECK(answers_are(&expected, batch, COUNT(batch)));
    CHECK(wm_arena_now.cursor == unused && wm_test_counter("batches") == 1);
}

static void an_outcome_for_all_is_one_answer(void) {
    buffer expected = {0};
    number(&expected, -1, 4);
    failure(&expected, 3, 9, "all of 2");
    CHECK(answers_are(&expected, (record[]){{.topic = "t", .value = "down"}, {.value = "b"}}, 2));

    expected.size = 0;
    number(&expected, -1, 4);
    done(&expected, 0);
    CHECK(answers_are(&expected, (record[]){{.topic = "t", .value = "quiet"}, {.value = "b"}}, 2));
}

static void a_single_message_is_a_batch_of_one(void) {
    wm_answer answer = wm_test_handle((wm_message){.key = wm_str("twice"), .value = wm_str("a")});
    CHECK(answer.result.outcome == WM_DONE && answer.output_count == 2 && wm_equals(answer.outputs[1].value, "a"));
    answer = wm_test_handle((wm_message){.key = wm_str("retry")});
    CHECK(answer.result.outcome == WM_RETRY && answer.result.after_ms == 5 && answer.output_count == 0);
    answer = wm_test_handle((wm_message){.value = wm_str("down")});
    CHECK(strcmp(answer.result.reason, "all of 1") == 0 && answer.output_count == 0);
    answer = wm_test_handle((wm_message){.value = wm_str("quiet")});
    CHECK(answer.result.outcome == WM_DONE && answer.output_count == 0);
}

static void a_native_test_gets_an_answer_for_each_message(void) {
    static const char large[100000];
    wm_message batch[] = {{.value = {large, sizeof large}}, {.key = wm_str("retry")}};
    const wm_answer *answers = wm_test_handle_batch(batch, COUNT(batch));
    CHECK(answers[0].output_count == 1 && answers[0].outputs[0].value.size == sizeof large);
    CHECK(answers[1].result.outcome == WM_RETRY && answers[1].output_count == 0);
    CHECK(!wm_answer_now.data);

    batch[0].value = wm_str("down");
    answers = wm_test_handle_batch(batch, COUNT(batch));
    CHECK(answers[0].result.outcome == WM_UNAVAILABLE && strcmp(answers[1].result.reason, "all of 2") == 0);
}

static const char *mistake;

static void handle_two_messages(void) {
    (void)wm_test_handle_batch((wm_message[]){{.value = wm_str(mistake)}, {0}}, 2);
}

static void handle_one_message(void) {
    (void)wm_test_handle((wm_message){.value = wm_str(mistake)});
}

static void results_that_do_not_fit_the_batch_are_a_fault(void) {
    const char *cases[][3] = {
        {"short", "1 results for 2 messages", "0 results for 1 messages"},
        {"long", "3 results for 2 messages", "2 results for 1 messages"},
        {"late", "after its last wm_add_result", "after its last wm_add_result"},
        {"forgetful", "return wm_results()", "return wm_results()"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        mistake = cases[i][0];
        CHECK(panics(handle_two_messages, cases[i][1]) && panics(handle_one_message, cases[i][2]));
    }
}

int main(void) {
    CHECK(wm_test_init("{}").outcome == WM_DONE);
    each_message_is_answered_whatever_finish_returns();
    an_outcome_for_all_is_one_answer();
    a_single_message_is_a_batch_of_one();
    a_native_test_gets_an_answer_for_each_message();
    results_that_do_not_fit_the_batch_are_a_fault();
    return 0;
}
