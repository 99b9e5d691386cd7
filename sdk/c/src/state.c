// Stores, timers and tables: what is the same for the engine and for a native test.
#include "state_internal.h"

// `WM_TIMER_HANDLER` replaces this.
__attribute__((weak)) wm_timer_function *wm_timer_handler = NULL;

// A name is not repaired as a log line is, since two names could then become one.
static wm_bytes checked(const char *name, const char *owner) {
    const wm_bytes bytes = wm_str(name);
    if (!name || !wm_utf8_valid(bytes)) {
        wm_panic("the name of a %s is %s", owner, name ? "not UTF-8" : "NULL");
    }
    return bytes;
}

char *wm_buffer_reserve(wm_buffer *buffer, size_t size) {
    if (size >= buffer->capacity) {
        // The arena keeps the old room until the call ends. Doubling keeps all of that smaller than the new.
        const size_t needed = size + (size < SIZE_MAX);
        buffer->capacity = needed / 2 < buffer->capacity ? buffer->capacity * 2 : needed;
        buffer->data = wm_alloc(buffer->capacity);
    }
    buffer->data[size] = '\0';
    return buffer->data;
}

static wm_result parse(wm_bytes value, const char *what, const wm_json **json) {
    const char *error = NULL;
    *json = value.data ? wm_json_parse(value, &error) : NULL;
    return *json || !value.data ? wm_done() : wm_reject("%s is not JSON: %s", what, error);
}

wm_bytes wm_store_get_into(wm_buffer *buffer, const char *store, const char *name) {
    return wm_host_get(buffer, checked(store, "store"), checked(name, "value"));
}

wm_bytes wm_store_get(const char *store, const char *name) {
    return wm_store_get_into(&(wm_buffer){0}, store, name);
}

wm_result wm_store_get_json(const char *store, const char *name, const wm_json **json) {
    return parse(wm_store_get(store, name), "the stored value", json);
}

void wm_store_put(const char *store, const char *name, wm_bytes value) {
    if (value.data) {
        wm_host_put(checked(store, "store"), checked(name, "value"), value);
    } else {
        wm_store_delete(store, name);
    }
}

void wm_store_delete(const char *store, const char *name) {
    wm_host_delete(checked(store, "store"), checked(name, "value"));
}

wm_bytes wm_table_get_into(wm_buffer *buffer, const char *table, wm_bytes key) {
    return key.data ? wm_host_lookup(buffer, checked(table, "table"), key) : (wm_bytes){0};
}

wm_bytes wm_table_get(const char *table, wm_bytes key) {
    return wm_table_get_into(&(wm_buffer){0}, table, key);
}

wm_result wm_table_get_json(const char *table, wm_bytes key, const wm_json **json) {
    return parse(wm_table_get(table, key), "the table's value", json);
}

int64_t wm_now(wm_clock clock) {
    return wm_host_now(clock);
}

void wm_set_timer(const char *name, wm_clock clock, int64_t at) {
    wm_host_set_timer(checked(name, "timer"), clock, at);
}

void wm_cancel_timer(const char *name) {
    wm_host_cancel_timer(checked(name, "timer"));
}

wm_result wm_handle_as_timer(const wm_message *message) {
    if (!wm_timer_handler) {
        wm_panic("a timer is due, and the handler has no function for it: write WM_TIMER_HANDLER(on_timer);");
    }
    return wm_timer_handler(&(wm_timer){.name = message->value.data, .key = message->key, .at = message->timestamp});
}
