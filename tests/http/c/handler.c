// Posts each value to `url` plus the message's key, and outputs the response's body.
#include <wasmill.h>
#include <wasmill/http.h>

static wm_bytes url;

wm_result wm_init(const wm_json *settings) {
    return wm_json_string(wm_json_get(settings, "url"), &url) ? wm_done() : wm_reject("url must be a string");
}

wm_result wm_handle(const wm_message *message) {
    const char *path = message->key.data ? message->key.data : "";
    wm_http_request request = {.method = "POST", .url = wm_format("%s%s", url.data, path).data, .body = message->value};
    wm_http_add_header(&request, "x-from", wm_str("sdk"));
    wm_http_response response;
    WM_TRY(wm_http_send(request, &response));
    WM_TRY(wm_http_ensure_success(&response));
    wm_emit((wm_output){.value = response.body});
    return wm_done();
}
