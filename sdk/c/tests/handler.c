#include "check.h"

static wm_bytes greeting;

wm_result wm_init(const wm_json *settings) {
    return wm_json_string(wm_json_get(settings, "greeting"), &greeting) ? wm_done() : wm_reject("no greeting");
}

wm_result wm_handle(const wm_message *message) {
    for (int i = 0; i < 10; i++) {
        const char digit = (char)('0' + i);
        wm_output output = wm_output_from(message, (wm_bytes){&digit, 1});
        wm_add_header(&output, "last", wm_message_header(message, "h"));
        wm_emit(output);
    }
    if (wm_equals(message->key, "retry")) {
        return wm_after(5, wm_retry("cannot use %s", message->value.data));
    }
    wm_bytes name = {0};
    WM_TRY(wm_message_text(message, &name));
    wm_log(WM_WARN, "%s, %s", greeting.data, name.data);
    wm_count("greeted", 2);
    return wm_done();
}

static void settings_are_checked(void) {
    CHECK(strcmp(wm_test_init("{}").reason, "no greeting") == 0);
    CHECK(strstr(wm_test_init("[]").reason, "not an object"));
    CHECK(strstr(wm_test_init("{").reason, "expected a key"));
    CHECK(wm_test_init("{\"greeting\":\"Hi\"}").outcome == WM_DONE);
}

static void outputs_are_copied_and_keep_their_headers(void) {
    const wm_header headers[] = {{"h", wm_str("1")}, {"h", wm_str("2")}};
    const wm_answer answer = wm_test_handle((wm_message){.value = {"Adam", 3}, .headers = headers, .header_count = 2});
    CHECK(answer.output_count == 10 && !answer.outputs[0].key.data);
    CHECK(wm_equals(answer.outputs[0].value, "0") && wm_equals(answer.outputs[9].value, "9"));
    CHECK(answer.outputs[9].header_count == 3 && wm_equals(answer.outputs[9].headers[2].value, "2"));
    CHECK(strcmp(wm_test_log(), "warn: Hi, Ada\n") == 0 && wm_test_counter("greeted") == 2);
}

static void a_failure_drops_the_outputs_and_has_a_valid_reason(void) {
    const wm_answer answer = wm_test_handle((wm_message){.key = wm_str("retry"), .value = wm_str("\xff")});
    CHECK(answer.output_count == 0 && answer.result.outcome == WM_RETRY && answer.result.after_ms == 5);
    CHECK(strcmp(answer.result.reason, "cannot use \xef\xbf\xbd") == 0);
    CHECK(!wm_after(5, wm_reject("never")).has_after);
    CHECK(wm_test_handle((wm_message){.value = wm_str("\xff")}).result.outcome == WM_REJECT);
    CHECK(strstr(wm_test_handle((wm_message){0}).result.reason, "tombstone"));
}

static void memory_is_reused_and_the_settings_outlive_it(void) {
    static char large[100000];
    memset(large, 'x', sizeof large);
    const wm_output *first = wm_test_handle((wm_message){.value = wm_str("")}).outputs;
    CHECK(wm_test_handle((wm_message){.value = {large, sizeof large}}).result.outcome == WM_DONE);
    CHECK(strlen(wm_test_log()) > sizeof large);
    CHECK(wm_test_handle((wm_message){.value = wm_str("")}).outputs == first);
    CHECK(wm_equals(greeting, "Hi"));
}

static void emit_outside_a_call(void) {
    wm_emit((wm_output){0});
}

static void allocate_too_much(void) {
    *(char *)wm_alloc(SIZE_MAX) = 0;
}

static void add_a_result_outside_a_batch(void) {
    wm_add_result(wm_done());
}

static void send_a_batch(void) {
    (void)wm_test_handle_batch(&(wm_message){0}, 1);
}

void test_handler(void) {
    settings_are_checked();
    outputs_are_copied_and_keep_their_headers();
    a_failure_drops_the_outputs_and_has_a_valid_reason();
    memory_is_reused_and_the_settings_outlive_it();
    CHECK(panics(emit_outside_a_call, "only wm_handle"));
    CHECK(panics(add_a_result_outside_a_batch, "only a batch handler"));
    CHECK(panics(send_a_batch, "no WM_BATCH_HANDLER"));
    CHECK(panics(allocate_too_much, "out of memory"));
}
