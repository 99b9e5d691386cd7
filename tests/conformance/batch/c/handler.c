// The conformance suite's batch handler: the values say what to do.
#include <wasmill.h>

wm_result wm_init(const wm_json *settings) {
    (void)settings;
    return wm_done();
}

static size_t occurrences(const wm_message *messages, size_t count, const char *value) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        found += wm_equals(messages[i].value, value);
    }
    return found;
}

static wm_result handle_one(const wm_message *message, size_t index, size_t count) {
    wm_bytes value = {0};
    WM_TRY(wm_message_text(message, &value));
    if (wm_equals(value, "retry")) return wm_retry("as asked");
    if (wm_equals(value, "reject")) return wm_reject("as asked");
    if (wm_equals(value, "unavailable")) return wm_unavailable("as asked");
    wm_emit((wm_output){.value = wm_format("%s %zu/%zu", value.data, index, count)});
    return wm_done();
}

static wm_result handle_batch(const wm_message *messages, size_t count) {
    if (occurrences(messages, count, "crash")) wm_panic("something broke");
    if (occurrences(messages, count, "reject-all")) return wm_reject("all of %zu", count);
    if (occurrences(messages, count, "retry-all")) return wm_retry("all of %zu", count);
    if (occurrences(messages, count, "unavailable-all")) return wm_unavailable("all of %zu", count);
    if (occurrences(messages, count, "quiet") == count) return wm_done();

    const size_t answered = occurrences(messages, count, "short") ? count - 1 : count;
    for (size_t i = 0; i < answered; i++) {
        wm_add_result(handle_one(&messages[i], i, count));
    }
    return wm_results();
}

WM_BATCH_HANDLER(handle_batch);
