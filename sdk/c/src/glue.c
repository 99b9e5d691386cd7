// The canonical ABI of the world `full-plugin` in wit/v2/plugin.wit. Its import `state` is in state_glue.c.
#include "pack.h"
#include "state_internal.h"

#ifdef __wasm__

#include <stdlib.h>
#include <string.h>

#define HANDLER "wasmill:plugin/handler@2.0.0#"
#define BATCH_HANDLER "wasmill:plugin/batch-handler@2.0.0#"
#define TIMER_HANDLER "wasmill:plugin/timer-handler@2.0.0#"
#define EXPORT(name) __attribute__((export_name(name)))
#define IMPORT(name) __attribute__((import_module("wasmill:plugin/host@2.0.0"), import_name(name)))

IMPORT("finish") bool wm_import_finish(uint32_t index, const char *answer, size_t size);
IMPORT("log") void wm_import_log(wm_level level, const char *text, size_t size);
IMPORT("count") void wm_import_count(const char *name, size_t size, uint64_t amount);

void wm_host_log(wm_level level, const char *text, size_t size) {
    wm_import_log(level, text, size);
}

void wm_host_count(const char *name, size_t size, uint64_t amount) {
    wm_import_count(name, size, amount);
}

static bool results_in_arena;

void wm_host_results_in_arena(bool enabled) {
    results_in_arena = enabled;
}

static wm_buffer *result_buffer;

void wm_host_result_in(wm_buffer *buffer) {
    result_buffer = buffer;
}

static void *arena_realloc(const void *old, size_t old_size, size_t size) {
    // Off meanwhile, since a panic for lack of memory may start the WASI adapter.
    results_in_arena = false;
    char *memory = wm_alloc(size + (size < SIZE_MAX));
    results_in_arena = true;
    if (old_size) {
        memcpy(memory, old, old_size < size ? old_size : size);
    }
    memory[size] = '\0';
    return memory;
}

// The engine allocates the settings and each pack with this. So does the WASI adapter, which takes its
// stack and state on first use and keeps them: the arena must not hold those.
EXPORT("cabi_realloc") void *wm_export_realloc(void *old, size_t old_size, size_t alignment, size_t size) {
    (void)alignment; // Both allocators align for any type.
    if (result_buffer) {
        // Unset first, since a panic for lack of memory may start the WASI adapter.
        wm_buffer *buffer = result_buffer;
        result_buffer = NULL;
        return wm_buffer_reserve(buffer, size);
    }
    if (results_in_arena) {
        return arena_realloc(old, old_size, size);
    }
    // One byte more, which `wm_pack_open` needs.
    void *memory = realloc(old, size + (size < SIZE_MAX));
    if (!memory) {
        // Not a panic: printing needs the adapter, which may be what is asking.
        const wm_bytes text = wm_str("out of memory");
        wm_host_log(WM_ERROR, text.data, text.size);
        abort();
    }
    return memory;
}

// `result<_, string>`
typedef struct {
    bool failed;
    wm_bytes reason;
} init_result;

EXPORT(HANDLER "init") const init_result *wm_export_init(char *settings, size_t size) {
    static init_result lowered;
    const wm_result result = wm_call_init((wm_bytes){settings, size});
    free(settings);
    lowered = (init_result){result.outcome != WM_DONE, wm_str(result.reason)};
    return &lowered;
}

EXPORT(HANDLER "handle") void wm_export_handle(char *pack, size_t size) {
    (void)size;
    wm_call_pack(pack, wm_import_finish);
    free(pack);
}

EXPORT(BATCH_HANDLER "takes-batches") bool wm_export_takes_batches(void) {
    return wm_batch_handler != NULL;
}

EXPORT(BATCH_HANDLER "handle-batch") void wm_export_handle_batch(char *pack, size_t size) {
    (void)size;
    wm_call_batch_pack(pack, wm_import_finish);
    free(pack);
}

EXPORT(TIMER_HANDLER "handle-timer") void wm_export_handle_timer(char *pack, size_t size) {
    (void)size;
    wm_call_timer_pack(pack, wm_import_finish);
    free(pack);
}

#endif
