// Runs a batch function, and holds its answers until it has returned: it may yet fail for all.
#include "pack.h"

#include <stdio.h>

// `WM_BATCH_HANDLER` replaces this.
__attribute__((weak)) wm_batch_function *wm_batch_handler = NULL;

// The address of this reason tells `wm_results` from `wm_done`.
static const char each_has_its_own[] = "each message has its own result";

// The batch that is being handled. Outside one, `answers` is NULL.
static struct {
    wm_held_answer *answers;
    size_t message_count;
    size_t result_count;
} batch;

// Moves the open answer to the arena, and opens the next.
static wm_held_answer hold(wm_result result) {
    wm_conclude(&result);
    wm_answer_end(&wm_answer_now, &result);
    if (result.outcome != WM_DONE) {
        result.reason = wm_copy(wm_str(result.reason)).data;
    }
    const wm_held_answer held = {result, wm_copy((wm_bytes){wm_answer_now.data, wm_answer_now.size})};
    wm_answer_begin(&wm_answer_now);
    return held;
}

void wm_add_result(wm_result result) {
    if (!batch.answers) {
        wm_panic("wm_add_result: only a batch handler can add a result");
    }
    // Any more are only counted, for the report.
    if (batch.result_count < batch.message_count) {
        batch.answers[batch.result_count] = hold(result);
    }
    batch.result_count++;
}

wm_result wm_results(void) {
    return (wm_result){.outcome = WM_DONE, .reason = each_has_its_own};
}

// Needs an open answer.
static wm_batch_answers run(const wm_message *messages, size_t count) {
    wm_held_answer *answers = wm_alloc_array(count, sizeof *answers);
    batch.answers = answers;
    batch.message_count = count;
    batch.result_count = 0;
    const wm_result result = wm_batch_handler(messages, count);
    batch.answers = NULL;

    if (result.outcome == WM_DONE && result.reason == each_has_its_own) {
        if (batch.result_count != count) {
            wm_panic("the batch handler returned %zu results for %zu messages", batch.result_count, count);
        }
        if (wm_answer_now.output_count) {
            wm_panic("the batch handler called wm_emit after its last wm_add_result");
        }
        (void)fflush(stdout);
        return (wm_batch_answers){.answers = answers};
    }
    // Done for all would lose these outputs and failures without a trace.
    if (result.outcome == WM_DONE && (batch.result_count || wm_answer_now.output_count)) {
        wm_panic("the batch handler returned wm_done() after wm_emit or wm_add_result: "
                 "add a result for each message, and return wm_results()");
    }
    answers[0] = hold(result);
    return (wm_batch_answers){.is_for_all = true, .answers = answers};
}

wm_result wm_handle_as_batch(const wm_message *message) {
    const wm_held_answer *only = run(message, 1).answers;
    if (only->result.outcome == WM_DONE) {
        wm_answer_reopen(&wm_answer_now, only->packed);
    }
    return only->result;
}

wm_batch_answers wm_call_batch(const wm_message *messages, size_t count) {
    wm_answer_begin(&wm_answer_now);
    wm_handling = true;
    const wm_batch_answers answers = run(messages, count);
    wm_handling = false;
    wm_answer_trim(&wm_answer_now);
    return answers;
}

void wm_call_batch_pack(char *bytes, bool (*finish)(uint32_t index, const char *answer, size_t size)) {
    wm_pack pack = wm_pack_open(bytes);
    const uint32_t count = pack.left;
    wm_message *messages = wm_alloc_array(count, sizeof *messages);
    for (uint32_t index = 0; index < count; index++) {
        (void)wm_pack_next(&pack, &messages[index]);
    }

    const wm_batch_answers held = wm_call_batch(messages, count);
    if (held.is_for_all) {
        (void)finish(WM_ALL_MESSAGES, held.answers->packed.data, held.answers->packed.size);
    } else {
        for (uint32_t index = 0; index < count; index++) {
            (void)finish(index, held.answers[index].packed.data, held.answers[index].packed.size);
        }
    }
    wm_arena_reset();
}
