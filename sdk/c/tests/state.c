// Stores, timers and tables. Each test gives the handler a function to run.
#include "../src/pack.h"
#include "../src/state_internal.h"
#include "layout.h"

#include <stdlib.h>

static void (*action)(void);

wm_result wm_init(const wm_json *settings) {
    (void)settings;
    return wm_done();
}

wm_result wm_handle(const wm_message *message) {
    action();
    return wm_equals(message->value, "fail") ? wm_retry("as asked") : wm_done();
}

static wm_result on_timer(const wm_timer *timer) {
    wm_store_put("a", "last", wm_str(timer->name));
    wm_emit((wm_output){.key = timer->key, .value = wm_format("%s@%d", timer->name, (int)timer->at)});
    if (strcmp(timer->name, "again") == 0) wm_set_timer("again", WM_WALL_CLOCK, timer->at + 10);
    return strcmp(timer->name, "bad") == 0 ? wm_reject("as asked") : wm_done();
}

WM_TIMER_HANDLER(on_timer);

static void run(const char *key, void (*function)(void)) {
    action = function;
    CHECK(wm_test_handle((wm_message){.key = wm_str(key)}).result.outcome == WM_DONE);
}

static wm_bytes stored(const char *key, const char *name) {
    return wm_test_stored("a", wm_str(key), name);
}

// The outputs of the timers that are due by then, as "key/value ", and then the reason of any failure.
static wm_bytes fired(int64_t time) {
    const wm_answer answer = wm_test_advance_to(time);
    wm_bytes text = wm_str("");
    for (size_t i = 0; i < answer.output_count; i++) {
        text = wm_format("%s%s/%s ", text.data, answer.outputs[i].key.data, answer.outputs[i].value.data);
    }
    return wm_format("%s%s", text.data, answer.result.outcome == WM_DONE ? "" : answer.result.reason);
}

static void put_values(void) {
    CHECK(!wm_store_get("a", "n").data);
    wm_store_put("a", "n", (wm_bytes){"one more", 3});
    wm_store_put("a", "empty", wm_str(""));
    const wm_bytes value = wm_store_get("a", "n");
    CHECK(wm_equals(wm_store_get("a", "empty"), "") && !wm_store_get("b", "n").data);
    CHECK(strcmp(value.data, "one") == 0);
}

static void remove_values(void) {
    wm_store_delete("a", "n");
    wm_store_put("a", "empty", (wm_bytes){0});
    CHECK(!wm_store_get("a", "n").data);
}

static void a_value_belongs_to_a_key_and_a_store(void) {
    run("k", put_values);
    run("", put_values);
    run("", remove_values);
    CHECK(wm_equals(stored("k", "n"), "one") && wm_equals(stored("k", "empty"), ""));
    CHECK(!stored("", "n").data && !stored("", "empty").data);
}

static void change_everything(void) {
    wm_store_put("a", "n", wm_str("two"));
    wm_store_delete("a", "empty");
    wm_set_timer("t", WM_WALL_CLOCK, 1);
}

static void a_call_that_fails_changes_nothing(void) {
    run("k", put_values);
    action = change_everything;
    CHECK(wm_test_handle((wm_message){.key = wm_str("k"), .value = wm_str("fail")}).result.outcome == WM_RETRY);
    CHECK(wm_equals(stored("k", "n"), "one") && wm_equals(stored("k", "empty"), "") && wm_equals(fired(1), ""));
}

static void read_json(void) {
    const wm_json *json = &(wm_json){0};
    CHECK(wm_store_get_json("a", "n", &json).outcome == WM_DONE && !json);
    wm_store_put("a", "n", wm_str("[]"));
    CHECK(wm_store_get_json("a", "n", &json).outcome == WM_DONE && wm_json_is(json, WM_JSON_ARRAY));
    wm_store_put("a", "n", wm_str(""));
    CHECK(wm_store_get_json("a", "n", &json).outcome == WM_REJECT && !json);
}

static void a_value_that_is_not_json_is_rejected(void) {
    run("k", read_json);
}

static void look_up(void) {
    const wm_json *json = NULL;
    CHECK(wm_table_get_json("people", wm_str("ada"), &json).outcome == WM_DONE && wm_equals(json->string, "Lovelace"));
    CHECK(wm_equals(wm_table_get("people", wm_str("")), "") && !wm_table_get("people", (wm_bytes){0}).data);
    CHECK(!wm_table_get("people", wm_str("gone")).data && !wm_table_get("places", wm_str("ada")).data);
}

static void a_table_needs_no_message_key(void) {
    wm_test_fill_table("people", wm_str("ada"), wm_str("\"Lovelace\""));
    wm_test_fill_table("people", wm_str(""), wm_str(""));
    wm_test_fill_table("people", wm_str("gone"), wm_str("x"));
    wm_test_fill_table("people", wm_str("gone"), (wm_bytes){0});
    run(NULL, look_up);
}

static void read_ever_longer_values(void) {
    static const char zeros[10000];
    wm_buffer room = {0};
    const char *last = NULL;
    int moves = 0;
    for (size_t size = 0; size < sizeof zeros; size++) {
        wm_store_put("a", "n", (wm_bytes){zeros, size});
        const wm_bytes value = wm_store_get_into(&room, "a", "n");
        CHECK(value.size == size && value.data[size] == '\0');
        moves += value.data != last;
        last = value.data;
    }
    CHECK(moves <= 15);
    wm_test_fill_table("people", wm_str("ada"), wm_str("Lovelace"));
    CHECK(wm_table_get_into(&room, "people", wm_str("ada")).data == last && strcmp(last, "Lovelace") == 0);
}

static void a_buffer_is_used_again(void) {
    run("k", read_ever_longer_values);
}

static void set_timers(void) {
    wm_set_timer("moved", WM_WALL_CLOCK, 1);
    wm_set_timer("moved", WM_MESSAGE_CLOCK, 30);
    wm_set_timer("early", WM_WALL_CLOCK, 10);
    wm_set_timer("off", WM_WALL_CLOCK, 10);
    wm_cancel_timer("off");
}

static void set_a_timer_that_repeats(void) {
    wm_set_timer("again", WM_WALL_CLOCK, 20);
}

static void timers_fire_once_and_in_order(void) {
    run("k", set_timers);
    run("j", set_a_timer_that_repeats);
    CHECK(wm_equals(fired(9), ""));
    CHECK(wm_equals(fired(30), "k/early@10 j/again@20 j/again@30 k/moved@30 "));
    CHECK(wm_equals(fired(30), "") && wm_equals(stored("k", "last"), "moved"));
}

static void set_a_good_and_a_bad_timer(void) {
    wm_set_timer("good", WM_WALL_CLOCK, 1);
    wm_set_timer("bad", WM_WALL_CLOCK, 2);
}

static void a_timer_that_fails_stays_set(void) {
    run("k", set_a_good_and_a_bad_timer);
    CHECK(wm_equals(fired(2), "k/good@1 as asked"));
    CHECK(wm_equals(fired(2), "as asked") && wm_equals(stored("k", "last"), "good"));
}

static int64_t seen;

static void read_the_clock(void) {
    seen = wm_now(WM_MESSAGE_CLOCK);
}

static int64_t clock_at(wm_message message) {
    action = read_the_clock;
    (void)wm_test_handle(message);
    return seen;
}

static void the_clock_follows_messages_and_never_goes_back(void) {
    CHECK(clock_at((wm_message){.timestamp = 9}) == 0);
    CHECK(clock_at((wm_message){.has_timestamp = true, .timestamp = 5}) == 5);
    CHECK(clock_at((wm_message){.has_timestamp = true, .timestamp = 3}) == 5);
}

static bool finish(uint32_t index, const char *answer, size_t size) {
    buffer expected = {0};
    done(&expected, 1);
    echo(&expected, (record){.key = "k", .value = "due@-5"});
    CHECK(index == 0 && size == expected.size && memcmp(answer, expected.data, size) == 0);
    wm_count("finished", 1);
    return false;
}

static void send_a_timer(void) {
    char *pack = pack_of(&(record){.topic = "t", .key = "k", .value = "due"}, 1);
    wm_test_state_begin(wm_str("k"));
    wm_call_timer_pack(pack, finish);
    wm_test_state_end(false);
    free(pack);
}

static void a_timer_arrives_as_a_pack(void) {
    send_a_timer();
    CHECK(wm_test_counter("finished") == 1);
}

static void send_a_timer_to_no_function(void) {
    wm_timer_handler = NULL;
    send_a_timer();
}

static void store_without_a_key(void) {
    run(NULL, put_values);
}

static void use_a_broken_name(void) {
    wm_store_delete("a", "\xff");
}

static void use_no_name(void) {
    wm_cancel_timer(NULL);
}

static void a_misuse_says_what_is_wrong(void) {
    CHECK(panics(send_a_timer_to_no_function, "write WM_TIMER_HANDLER(on_timer);"));
    CHECK(panics(store_without_a_key, "kept by key"));
    CHECK(panics(use_a_broken_name, "the name of a value is not UTF-8"));
    CHECK(panics(use_no_name, "the name of a timer is NULL"));
}

int main(void) {
    void (*const tests[])(void) = {
        a_value_belongs_to_a_key_and_a_store,
        a_call_that_fails_changes_nothing,
        a_value_that_is_not_json_is_rejected,
        a_table_needs_no_message_key,
        a_buffer_is_used_again,
        timers_fire_once_and_in_order,
        a_timer_that_fails_stays_set,
        the_clock_follows_messages_and_never_goes_back,
        a_timer_arrives_as_a_pack,
        a_misuse_says_what_is_wrong,
    };
    for (size_t i = 0; i < COUNT(tests); i++) {
        CHECK(wm_test_init("{}").outcome == WM_DONE);
        tests[i]();
    }
    return 0;
}
