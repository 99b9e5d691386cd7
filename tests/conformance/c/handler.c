// The conformance suite's handler: a message's key says what to do.
#include <inttypes.h>
#include <wasmill.h>

static wm_bytes greeting;
static int64_t limit;

wm_result wm_init(const wm_json *settings) {
    if (!wm_json_string(wm_json_get(settings, "greeting"), &greeting)) {
        return wm_reject("greeting must be a string");
    }
    return wm_json_int(wm_json_get(settings, "limit"), &limit) ? wm_done() : wm_reject("limit must be an integer");
}

static wm_result change_in_place(const wm_message *message) {
    wm_view *view = NULL;
    int64_t n = 0;
    WM_TRY(wm_message_view(message, &view));
    if (!wm_json_int(wm_view_get(view, "n"), &n)) {
        return wm_reject("n must be an integer");
    }
    wm_view_set_int(view, "n", n + 1);
    wm_view_set_string(view, "new", wm_str("é"));
    wm_view_remove(view, "z");
    wm_view_remove(view, "card");
    wm_emit(wm_output_from(message, wm_view_written(view)));
    return wm_done();
}

wm_result wm_handle(const wm_message *message) {
    const wm_bytes key = message->key;
    if (wm_equals(key, "meta")) {
        const char *timestamp = message->has_timestamp ? wm_format("%" PRId64, message->timestamp).data : "none";
        wm_emit((wm_output){.value = wm_format("%s %" PRId32 " %" PRId64 " %s %" PRIu32, message->topic,
                                               message->partition, message->offset, timestamp, message->attempt)});
    } else if (wm_equals(key, "settings")) {
        wm_emit((wm_output){.value = wm_format("%s %" PRId64, greeting.data, limit)});
    } else if (wm_equals(key, "several")) {
        wm_emit((wm_output){.value = wm_str("1")});
        wm_emit((wm_output){.value = wm_str("2"),
                            .topic = "other",
                            .has_partition = true,
                            .partition = 3,
                            .has_timestamp = true,
                            .timestamp = 1700000000123});
        wm_emit((wm_output){0});
    } else if (wm_equals(key, "retry")) {
        return wm_retry("try again");
    } else if (wm_equals(key, "retry-after")) {
        return wm_after(1500, wm_retry("later"));
    } else if (wm_equals(key, "reject")) {
        return wm_reject("never");
    } else if (wm_equals(key, "unavailable")) {
        return wm_after(250, wm_unavailable("down"));
    } else if (wm_equals(key, "stamp")) {
        const wm_json *fields;
        WM_TRY(wm_message_json(message, &fields));
        wm_writer out = {0};
        wm_write_object(&out, NULL);
        for (const wm_json *field = fields->first; field; field = field->next) {
            wm_write_json(&out, field->key.data, field);
        }
        wm_write_bool(&out, "z", true);
        wm_write_end(&out);
        wm_emit(wm_output_from(message, wm_written(&out)));
    } else if (wm_equals(key, "view")) {
        return change_in_place(message);
    } else if (wm_equals(key, "crash")) {
        wm_panic("something broke");
    } else if (wm_equals(key, "host")) {
        wm_log(WM_WARN, "hello from the handler");
        wm_count("things", 2);
    } else if (!wm_equals(key, "none")) {
        wm_emit(wm_output_from(message, message->value));
    }
    return wm_done();
}
