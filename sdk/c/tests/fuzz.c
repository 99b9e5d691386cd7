// A libFuzzer target: whatever the JSON reader accepts, the writer copies, and the reader accepts again.
// A view accepts the same objects, shows the same fields, and changes only those that it is told to.
#include "check.h"

static wm_bytes input;

wm_result wm_init(const wm_json *settings) {
    (void)settings;
    return wm_done();
}

static bool same(wm_bytes a, wm_bytes b) {
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static void check_view(const wm_json *json) {
    wm_view *view = NULL;
    const wm_result result = wm_message_view(&(wm_message){.value = input}, &view);
    CHECK((result.outcome == WM_DONE) == wm_json_is(json, WM_JSON_OBJECT));
    if (!json || !view) return;
    for (const wm_json *member = json->first; member; member = member->next) {
        const wm_json *expected = wm_json_get(json, member->key.data);
        const wm_json *found = wm_view_get(view, member->key.data);
        CHECK(expected ? found && same(found->source, expected->source) : !found);
    }

    wm_view_remove(view, "a");
    wm_view_set_int(view, "s", 7);
    const wm_json *changed = wm_json_parse(wm_view_written(view), NULL);
    CHECK(changed);
    const wm_json *kept = json->first;
    int set_count = 0;
    for (const wm_json *member = changed->first;; member = member->next) {
        while (kept && (wm_equals(kept->key, "a") || wm_equals(kept->key, "s"))) {
            kept = kept->next;
        }
        if (!member) break;
        if (wm_equals(member->key, "s")) {
            CHECK(wm_equals(member->source, "7"));
            set_count++;
        } else {
            CHECK(kept && same(member->key, kept->key) && same(member->source, kept->source));
            kept = kept->next;
        }
    }
    CHECK(!kept && set_count == 1);
}

wm_result wm_handle(const wm_message *message) {
    (void)message;
    const wm_json *json = wm_json_parse(input, NULL);
    check_view(json);
    if (!json) return wm_done();
    int64_t integer = 0;
    double real = 0;
    CHECK(!wm_json_int(json, &integer) || wm_json_double(json, &real));
    wm_writer writer = {0};
    wm_write_json(&writer, NULL, json);
    CHECK(wm_json_parse(wm_written(&writer), NULL));
    return wm_done();
}

// Inside a call, so that the SDK frees what the last one took.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input = (wm_bytes){(const char *)data, size};
    (void)wm_test_handle((wm_message){0});
    return 0;
}
