// The memory of one call: handed out by bumping a pointer, and freed all at once.
#include "internal.h"

#include <stdlib.h>

enum { SMALL_SIZE = 32 * 1024 };

typedef struct block {
    struct block *previous;
    max_align_t data[];
} block;

static block *newest;
wm_arena wm_arena_now;

// Where a reset goes back to. The room left in that block serves small calls without `malloc`.
static block *kept;
static wm_arena kept_arena;

__attribute__((noinline)) static char *add_block(size_t size) {
    block *added = size <= PTRDIFF_MAX - SMALL_SIZE ? malloc(sizeof(block) + size) : NULL;
    if (!added) {
        wm_panic("out of memory: cannot allocate %zu bytes", size);
    }
    added->previous = newest;
    newest = added;
    return (char *)added->data;
}

void wm_arena_refill(void) {
    wm_arena_now = (wm_arena){add_block(SMALL_SIZE), SMALL_SIZE};
}

void *wm_alloc(size_t size) {
    return size > SMALL_SIZE / 4 ? add_block(size) : wm_alloc_small(size ? size : 1);
}

void *wm_alloc_array(size_t count, size_t size) {
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total)) {
        wm_panic("out of memory: cannot allocate %zu items of %zu bytes", count, size);
    }
    return wm_alloc(total);
}

void wm_arena_keep(void) {
    if (wm_arena_now.room < SMALL_SIZE / 2) {
        wm_arena_refill();
    }
    kept = newest;
    kept_arena = wm_arena_now;
}

void wm_arena_reset(void) {
    while (newest != kept) {
        block *previous = newest->previous;
        free(newest);
        newest = previous;
    }
    wm_arena_now = kept_arena;
}
