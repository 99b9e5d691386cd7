// A libFuzzer target: whatever the JSON reader accepts, the writer copies, and the reader accepts again.
#include "check.h"

static wm_bytes input;

wm_result wm_init(const wm_json *settings) {
    (void)settings;
    return wm_done();
}

wm_result wm_handle(const wm_message *message) {
    (void)message;
    const wm_json *json = wm_json_parse(input, NULL);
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
