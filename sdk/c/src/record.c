// Reading a message, and making an output from it.
#include "internal.h"

#include <string.h>

static wm_result need_value(const wm_message *message) {
    return message->value.data ? wm_done() : wm_reject("the message is a tombstone, with no value");
}

wm_result wm_message_text(const wm_message *message, wm_bytes *text) {
    WM_TRY(need_value(message));
    if (!wm_utf8_valid(message->value)) {
        return wm_reject("the value is not UTF-8");
    }
    *text = message->value;
    return wm_done();
}

wm_result wm_message_json(const wm_message *message, const wm_json **json) {
    WM_TRY(need_value(message));
    const char *error = NULL;
    *json = wm_json_parse(message->value, &error);
    return *json ? wm_done() : wm_reject("the value is not JSON: %s", error);
}

wm_result wm_message_view(const wm_message *message, wm_view **view) {
    *view = NULL;
    WM_TRY(need_value(message));
    const char *error = NULL;
    const wm_json *outline = wm_json_parse_to(1, message->value, &error);
    if (!outline) {
        return wm_reject("the value is not JSON: %s", error);
    }
    if (outline->type != WM_JSON_OBJECT) {
        return wm_reject("the value is not a JSON object");
    }
    *view = wm_view_of(outline);
    return wm_done();
}

wm_bytes wm_message_header(const wm_message *message, const char *key) {
    for (size_t i = message->header_count; i > 0; i--) {
        if (strcmp(message->headers[i - 1].key, key) == 0) {
            return message->headers[i - 1].value;
        }
    }
    return (wm_bytes){0};
}

wm_output wm_output_from(const wm_message *message, wm_bytes value) {
    return (wm_output){
        .key = message->key, .value = value, .headers = message->headers, .header_count = message->header_count};
}

const wm_header *wm_headers_with(const wm_header *headers, size_t count, wm_header added) {
    wm_header *longer = wm_alloc_array(count + 1, sizeof *longer);
    for (size_t i = 0; i < count; i++) {
        longer[i] = headers[i];
    }
    longer[count] = added;
    return longer;
}

void wm_add_header(wm_output *output, const char *key, wm_bytes value) {
    output->headers = wm_headers_with(output->headers, output->header_count++, (wm_header){key, value});
}
