// The canonical ABI of the interface `state`. The linker leaves out the imports that a handler never reaches.
#include "state_internal.h"

#ifdef __wasm__

#define IMPORT(name) __attribute__((import_module("wasmill:plugin/state@2.0.0"), import_name(name)))

_Static_assert(WM_WALL_CLOCK == 0 && WM_MESSAGE_CLOCK == 1, "the contract's numbers");

// `option<list<u8>>`
typedef struct {
    bool is_some;
    wm_bytes list;
} optional_list;

IMPORT("get")
void wm_import_get(const char *store, size_t store_size, const char *name, size_t name_size, optional_list *result);
IMPORT("put")
void wm_import_put(const char *store, size_t store_size, const char *name, size_t name_size, const char *value,
                   size_t value_size);
IMPORT("delete") void wm_import_delete(const char *store, size_t store_size, const char *name, size_t name_size);
IMPORT("set-timer") void wm_import_set_timer(const char *name, size_t size, wm_clock clock, int64_t at);
IMPORT("cancel-timer") void wm_import_cancel_timer(const char *name, size_t size);
IMPORT("now") int64_t wm_import_now(wm_clock clock);
IMPORT("lookup")
void wm_import_lookup(const char *table, size_t table_size, const char *key, size_t key_size, optional_list *result);

static wm_bytes received(const optional_list *result) {
    // Nothing was allocated if there is no value.
    wm_host_result_in(NULL);
    return result->is_some ? result->list : (wm_bytes){0};
}

wm_bytes wm_host_get(wm_buffer *buffer, wm_bytes store, wm_bytes name) {
    optional_list result;
    wm_host_result_in(buffer);
    wm_import_get(store.data, store.size, name.data, name.size, &result);
    return received(&result);
}

void wm_host_put(wm_bytes store, wm_bytes name, wm_bytes value) {
    wm_import_put(store.data, store.size, name.data, name.size, value.data, value.size);
}

void wm_host_delete(wm_bytes store, wm_bytes name) {
    wm_import_delete(store.data, store.size, name.data, name.size);
}

void wm_host_set_timer(wm_bytes name, wm_clock clock, int64_t at) {
    wm_import_set_timer(name.data, name.size, clock, at);
}

void wm_host_cancel_timer(wm_bytes name) {
    wm_import_cancel_timer(name.data, name.size);
}

int64_t wm_host_now(wm_clock clock) {
    return wm_import_now(clock);
}

wm_bytes wm_host_lookup(wm_buffer *buffer, wm_bytes table, wm_bytes key) {
    optional_list result;
    wm_host_result_in(buffer);
    wm_import_lookup(table.data, table.size, key.data, key.size, &result);
    return received(&result);
}

#endif
