// A view of a JSON object, from `wm_message_view`. It parses only the fields that are asked for, and splices
// changes into the original text. The other fields keep their bytes and their order.
#ifndef WASMILL_VIEW_H
#define WASMILL_VIEW_H

#include "json.h"

typedef struct wm_view wm_view;

// The last top-level field with this name, as it was last set, or NULL if there is none. Later changes leave
// the result as it is. A value that was set, and is nested deeper than `wm_json_parse` allows, also gives NULL.
const wm_json *wm_view_get(wm_view *view, const char *key);

// Each replaces the field where it is, or else adds it at the end. Of a repeated key, one field is left.
// They copy the key and the value, and spell the value as the `wm_write_` function of the same name does.
void wm_view_set_null(wm_view *view, const char *key);
void wm_view_set_bool(wm_view *view, const char *key, bool value);
void wm_view_set_int(wm_view *view, const char *key, int64_t value);
void wm_view_set_double(wm_view *view, const char *key, double value);
void wm_view_set_string(wm_view *view, const char *key, wm_bytes value);
void wm_view_set_json(wm_view *view, const char *key, const wm_json *value);
// Sets the field to what a finished writer holds, such as a new array or object.
void wm_view_set(wm_view *view, const char *key, const wm_writer *value);

// Removes every field with this name.
void wm_view_remove(wm_view *view, const char *key);

// Writes the object, with its changes, as a part of other JSON.
void wm_write_view(wm_writer *writer, const char *key, const wm_view *view);
// The object with its changes, followed by a NUL.
WM_MUST_USE wm_bytes wm_view_written(const wm_view *view);

#endif
