// Stores, timers and tables in memory, for native tests. One clock stands for both, and nothing expires.
#include "state_internal.h"

#ifndef __wasm__

#include <stdlib.h>

typedef enum { VALUE, TIMER, ROW } entry_kind;

// A part that its kind does not have is absent.
typedef struct {
    entry_kind kind;
    wm_bytes within; // The store or the table.
    wm_bytes key;
    wm_bytes name;
} place;

typedef struct entry {
    struct entry *next;
    place place;
    wm_bytes value; // Absent for a removal. A timer that is set has an empty one.
    int64_t at;
    char bytes[]; // What `place` and `value` point to.
} entry;

static entry *committed;
// Those of the call under way.
static entry *changes;
static wm_bytes present_key;
static int64_t now;

static int compare(wm_bytes a, wm_bytes b) {
    const int order = a.data && b.data ? memcmp(a.data, b.data, a.size < b.size ? a.size : b.size) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static bool same_place(place a, place b) {
    return a.kind == b.kind && !compare(a.within, b.within) && !compare(a.key, b.key) && !compare(a.name, b.name);
}

// The link that points to the entry at this place, or else the NULL at the end of the list.
static entry **find(entry **list, place wanted) {
    while (*list && !same_place((*list)->place, wanted)) {
        list = &(*list)->next;
    }
    return list;
}

static wm_bytes copy_to(char **at, wm_bytes bytes) {
    if (!bytes.data) {
        return (wm_bytes){0};
    }
    const wm_bytes copy = {memcpy(*at, bytes.data, bytes.size), bytes.size};
    *at += bytes.size;
    return copy;
}

static void set(entry **list, place where, wm_bytes value, int64_t at) {
    entry *added = malloc(sizeof *added + where.within.size + where.key.size + where.name.size + value.size);
    if (!added) {
        wm_panic("out of memory");
    }
    char *bytes = added->bytes;
    added->place.kind = where.kind;
    added->place.within = copy_to(&bytes, where.within);
    added->place.key = copy_to(&bytes, where.key);
    added->place.name = copy_to(&bytes, where.name);
    added->value = copy_to(&bytes, value);
    added->at = at;

    entry **link = find(list, where);
    added->next = *link ? (*link)->next : NULL;
    free(*link);
    *link = added;
}

static void clear(entry **list) {
    while (*list) {
        entry *next = (*list)->next;
        free(*list);
        *list = next;
    }
}

static wm_bytes read_into(wm_buffer *buffer, place wanted) {
    const entry *changed = *find(&changes, wanted);
    const entry *found = changed ? changed : *find(&committed, wanted);
    if (!found || !found->value.data) {
        return (wm_bytes){0};
    }
    char *room = wm_buffer_reserve(buffer, found->value.size);
    return copy_to(&room, found->value);
}

static place of_present_key(entry_kind kind, wm_bytes store, wm_bytes name) {
    if (!present_key.data) {
        wm_panic("state is kept by key: use wm_test_handle, with a message that has one");
    }
    return (place){kind, store, present_key, name};
}

wm_bytes wm_host_get(wm_buffer *buffer, wm_bytes store, wm_bytes name) {
    return read_into(buffer, of_present_key(VALUE, store, name));
}

void wm_host_put(wm_bytes store, wm_bytes name, wm_bytes value) {
    set(&changes, of_present_key(VALUE, store, name), value, 0);
}

void wm_host_delete(wm_bytes store, wm_bytes name) {
    set(&changes, of_present_key(VALUE, store, name), (wm_bytes){0}, 0);
}

void wm_host_set_timer(wm_bytes name, wm_clock clock, int64_t at) {
    (void)clock;
    set(&changes, of_present_key(TIMER, (wm_bytes){0}, name), wm_str(""), at);
}

void wm_host_cancel_timer(wm_bytes name) {
    set(&changes, of_present_key(TIMER, (wm_bytes){0}, name), (wm_bytes){0}, 0);
}

int64_t wm_host_now(wm_clock clock) {
    (void)clock;
    return now;
}

wm_bytes wm_host_lookup(wm_buffer *buffer, wm_bytes table, wm_bytes key) {
    return read_into(buffer, (place){.kind = ROW, .within = table, .key = key});
}

void wm_test_fill_table(const char *table, wm_bytes key, wm_bytes value) {
    set(&committed, (place){.kind = ROW, .within = wm_str(table), .key = key}, value, 0);
}

wm_bytes wm_test_stored(const char *store, wm_bytes key, const char *name) {
    return read_into(&(wm_buffer){0}, (place){VALUE, wm_str(store), key, wm_str(name)});
}

void wm_test_state_clear(void) {
    clear(&committed);
    now = 0;
}

void wm_test_state_move_clock(int64_t time) {
    now = time > now ? time : now;
}

void wm_test_state_begin(wm_bytes key) {
    present_key = key;
}

void wm_test_state_end(bool keep_changes) {
    for (const entry *change = changes; keep_changes && change; change = change->next) {
        set(&committed, change->place, change->value, change->at);
    }
    clear(&changes);
    present_key = (wm_bytes){0};
}

static bool fires_before(const entry *a, const entry *b) {
    if (a->at != b->at) {
        return a->at < b->at;
    }
    const int by_key = compare(a->place.key, b->place.key);
    return (by_key ? by_key : compare(a->place.name, b->place.name)) < 0;
}

bool wm_test_state_next_due(wm_message *timer) {
    const entry *next = NULL;
    for (const entry *each = committed; each; each = each->next) {
        const bool is_due = each->place.kind == TIMER && each->value.data && each->at <= now;
        if (is_due && (!next || fires_before(each, next))) {
            next = each;
        }
    }
    if (next) {
        *timer = (wm_message){.key = wm_copy(next->place.key), .value = wm_copy(next->place.name), .timestamp = next->at};
    }
    return next != NULL;
}

#endif
