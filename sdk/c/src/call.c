// Runs the author's functions, and gathers what they emit.
#include "pack.h"
#include "state_internal.h"

#include <stdio.h>

bool wm_handling;
wm_packed_answer wm_answer_now;

static void check_name(const char *name, const char *what) {
    if (!name || !wm_utf8_valid(wm_str(name))) {
        wm_panic("wm_emit: %s is %s", what, name ? "not UTF-8" : "NULL");
    }
}

void wm_emit(wm_output output) {
    if (!wm_handling) {
        wm_panic("wm_emit: only wm_handle can emit");
    }
    for (size_t i = 0; i < output.header_count; i++) {
        check_name(output.headers[i].key, "a header's key");
    }
    if (output.topic) {
        check_name(output.topic, "the topic");
    }
    wm_answer_add(&wm_answer_now, &output);
}

void wm_conclude(wm_result *result) {
    // An instance never exits, so nothing else would flush what it printed.
    (void)fflush(stdout);
    if ((unsigned)result->outcome > WM_UNAVAILABLE) {
        wm_panic("the handler returned %u, which is not an outcome", (unsigned)result->outcome);
    }
    // A reason may quote a message's bytes, and a string that is not UTF-8 would make it a fault.
    result->reason = result->reason ? wm_utf8_repair(wm_str(result->reason)).data : "";
}

wm_result wm_call_init(wm_bytes settings) {
    const char *error = "they are not an object";
    const wm_json *json = wm_json_parse(wm_copy(settings), &error);
    wm_result result =
        wm_json_is(json, WM_JSON_OBJECT) ? wm_init(json) : wm_reject("cannot read the settings: %s", error);
    wm_conclude(&result);
    wm_arena_keep();
    return result;
}

WM_INLINE wm_result answer_one(wm_result (*handle)(const wm_message *), const wm_message *message, wm_bytes *packed) {
    wm_answer_begin(&wm_answer_now);
    wm_handling = true;
    wm_result result = handle(message);
    wm_handling = false;
    wm_conclude(&result);
    wm_answer_end(&wm_answer_now, &result);
    *packed = (wm_bytes){wm_answer_now.data, wm_answer_now.size};
    return result;
}

WM_INLINE void answer_each(wm_result (*handle)(const wm_message *), char *bytes,
                           bool (*finish)(uint32_t index, const char *answer, size_t size)) {
    wm_pack pack = wm_pack_open(bytes);
    wm_message message;
    bool goes_on = true;
    for (uint32_t index = 0; goes_on && wm_pack_next(&pack, &message); index++) {
        wm_bytes packed;
        (void)answer_one(handle, &message, &packed);
        // Before `finish`, so that each message pays for freeing what it took.
        wm_arena_reset();
        goes_on = finish(index, packed.data, packed.size);
        wm_answer_trim(&wm_answer_now);
    }
}

wm_result wm_call_handle(const wm_message *message, wm_bytes *packed) {
    return answer_one(wm_handle, message, packed);
}

void wm_call_pack(char *bytes, bool (*finish)(uint32_t index, const char *answer, size_t size)) {
    answer_each(wm_handle, bytes, finish);
}

wm_result wm_call_timer(const wm_message *timer, wm_bytes *packed) {
    return answer_one(wm_handle_as_timer, timer, packed);
}

void wm_call_timer_pack(char *bytes, bool (*finish)(uint32_t index, const char *answer, size_t size)) {
    answer_each(wm_handle_as_timer, bytes, finish);
}
