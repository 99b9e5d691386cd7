// An object as a list of fields, each of which is a piece of the original text until it is set.
#include "internal.h"

#include <limits.h>

typedef struct field {
    struct field *next;
    wm_bytes key;
    wm_bytes value;
    const char *start; // The key's opening quote in the original text. NULL once the field is set.
    bool follows;      // Whether the field before it in the list is the one before it in that text.
    const wm_json *parsed;
} field;

struct wm_view {
    field *first;
    size_t size; // About that of the text, so that writing it takes one allocation.
};

wm_view *wm_view_of(const wm_json *outline) {
    wm_view *view = wm_alloc_small(sizeof *view);
    *view = (wm_view){.size = outline->source.size};
    field **link = &view->first;
    const char *at = outline->source.data;
    for (const wm_json *member = outline->first; member; member = member->next) {
        while (*at != '"') {
            at++;
        }
        // The outline has nothing of what is inside an array or an object.
        const bool is_parsed = member->type != WM_JSON_OBJECT && member->type != WM_JSON_ARRAY;
        field *added = wm_alloc_small(sizeof *added);
        *added = (field){.key = member->key, .value = member->source, .start = at, .follows = true, .parsed = is_parsed ? member : NULL};
        *link = added;
        link = &added->next;
        at = member->source.data + member->source.size;
    }
    return view;
}

// The key as it would be written, so that two names of one field cannot differ.
static wm_bytes name_of(const char *key) {
    return wm_utf8_repair(wm_key(key));
}

static void unlink_field(field **link) {
    *link = (*link)->next;
    if (*link) {
        (*link)->follows = false;
    }
}

const wm_json *wm_view_get(wm_view *view, const char *key) {
    const wm_bytes name = name_of(key);
    field *found = NULL;
    for (field *candidate = view->first; candidate; candidate = candidate->next) {
        found = wm_same_key(candidate->key, name) ? candidate : found;
    }
    if (found && !found->parsed) {
        wm_json *parsed = wm_json_parse_to(UINT_MAX, found->value, NULL);
        if (parsed) {
            parsed->key = found->key;
        }
        found->parsed = parsed;
    }
    return found ? found->parsed : NULL;
}

void wm_view_set(wm_view *view, const char *key, const wm_writer *value) {
    const wm_bytes name = name_of(key);
    field *target = NULL;
    field **link = &view->first;
    while (*link) {
        const bool matches = wm_same_key((*link)->key, name);
        if (matches && target) {
            unlink_field(link);
        } else {
            target = matches ? *link : target;
            link = &(*link)->next;
        }
    }
    if (!target) {
        target = *link = wm_alloc_small(sizeof *target);
        *target = (field){.key = wm_copy(name)};
    }
    // A finished writer takes no more, so its text stays as it is.
    target->value = wm_written(value);
    target->start = NULL;
    target->parsed = NULL;
    view->size += name.size + target->value.size + sizeof ",\"\":";
}

void wm_view_set_null(wm_view *view, const char *key) {
    wm_view_set_json(view, key, NULL);
}

#define DEFINE_SET(kind, type)                                           \
    void wm_view_set_##kind(wm_view *view, const char *key, type value) { \
        wm_writer writer = {0};                                          \
        wm_write_##kind(&writer, NULL, value);                           \
        wm_view_set(view, key, &writer);                                 \
    }

DEFINE_SET(bool, bool)
DEFINE_SET(int, int64_t)
DEFINE_SET(double, double)
DEFINE_SET(string, wm_bytes)
DEFINE_SET(json, const wm_json *)

void wm_view_remove(wm_view *view, const char *key) {
    const wm_bytes name = name_of(key);
    for (field **link = &view->first; *link;) {
        if (wm_same_key((*link)->key, name)) {
            unlink_field(link);
        } else {
            link = &(*link)->next;
        }
    }
}

// Writes an untouched field and its untouched neighbours in one piece, and returns the last of them.
static const field *put_run(wm_writer *writer, const field *first) {
    const field *last = first;
    while (last->next && last->next->start && last->next->follows) {
        last = last->next;
    }
    wm_writer_put(writer, first->start, (size_t)(last->value.data + last->value.size - first->start));
    return last;
}

void wm_write_view(wm_writer *writer, const char *key, const wm_view *view) {
    wm_write_object(writer, key);
    for (const field *at = view->first; at; at = at->next) {
        if (at != view->first) {
            wm_writer_put_char(writer, ',');
        }
        if (at->start) {
            at = put_run(writer, at);
        } else {
            wm_writer_put_string(writer, at->key.data, at->key.size);
            wm_writer_put_char(writer, ':');
            wm_writer_put(writer, at->value.data, at->value.size);
        }
    }
    wm_write_end(writer);
}

wm_bytes wm_view_written(const wm_view *view) {
    wm_writer writer = {.data = wm_alloc(view->size + 1), .capacity = view->size + 1};
    wm_write_view(&writer, NULL, view);
    return wm_written(&writer);
}
