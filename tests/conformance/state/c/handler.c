// The conformance suite's handler with state. The value is a list of commands, joined by `;`.
// Those that read something have an output each.
#include <inttypes.h>
#include <string.h>
#include <wasmill.h>

enum { MAX_WORDS = 4 };

typedef struct {
    const char *words[MAX_WORDS];
    size_t count; // It may be more than `words` holds.
} command;

wm_result wm_init(const wm_json *settings) {
    (void)settings;
    return wm_done();
}

// Takes what comes before `separator` off `*rest`, which becomes NULL with the last part.
static const char *next_part(const char **rest, char separator) {
    const char *part = *rest;
    const char *end = strchr(part, separator);
    *rest = end ? end + 1 : NULL;
    return end ? wm_format("%.*s", (int)(end - part), part).data : part;
}

static command split(const char *text) {
    command result = {0};
    for (; text; result.count++) {
        const char *word = next_part(&text, ' ');
        if (result.count < MAX_WORDS) result.words[result.count] = word;
    }
    return result;
}

static bool is(const command *given, const char *verb, size_t arguments) {
    return given->count == 1 + arguments && strcmp(given->words[0], verb) == 0;
}

static wm_bytes shown(wm_bytes value) {
    return value.data ? wm_format("some:%s", value.data) : wm_str("none");
}

static wm_result set_timer(const char *name, wm_clock clock, const char *time) {
    int64_t at = 0;
    if (!wm_json_int(wm_json_parse(wm_str(time), NULL), &at)) return wm_reject("not a time");
    wm_set_timer(name, clock, at);
    return wm_done();
}

static wm_result obey(const command *given) {
    const char *const *words = given->words;
    if (is(given, "get", 2)) {
        wm_emit((wm_output){.value = shown(wm_store_get(words[1], words[2]))});
    } else if (is(given, "lookup", 2)) {
        wm_emit((wm_output){.value = shown(wm_table_get(words[1], wm_str(words[2])))});
    } else if (is(given, "now", 0)) {
        const int64_t wall = wm_now(WM_WALL_CLOCK);
        const int64_t message = wm_now(WM_MESSAGE_CLOCK);
        wm_emit((wm_output){.value = wm_format("wall %" PRId64 " message %" PRId64, wall, message)});
    } else if (is(given, "put", 2)) {
        wm_store_put(words[1], words[2], wm_str(""));
    } else if (is(given, "put", 3)) {
        wm_store_put(words[1], words[2], wm_str(words[3]));
    } else if (is(given, "delete", 2)) {
        wm_store_delete(words[1], words[2]);
    } else if (is(given, "wall", 2)) {
        return set_timer(words[1], WM_WALL_CLOCK, words[2]);
    } else if (is(given, "time", 2)) {
        return set_timer(words[1], WM_MESSAGE_CLOCK, words[2]);
    } else if (is(given, "cancel", 1)) {
        wm_cancel_timer(words[1]);
    } else {
        return wm_reject("as asked");
    }
    return wm_done();
}

wm_result wm_handle(const wm_message *message) {
    wm_bytes text = {0};
    WM_TRY(wm_message_text(message, &text));
    for (const char *rest = text.data; rest;) {
        const command given = split(next_part(&rest, ';'));
        WM_TRY(obey(&given));
    }
    return wm_done();
}

static wm_result on_timer(const wm_timer *timer) {
    if (strcmp(timer->name, "bad") == 0) return wm_reject("as asked");
    const wm_bytes stored = shown(wm_store_get("a", "n"));
    wm_emit((wm_output){.key = timer->key, .value = wm_format("%s@%" PRId64 " %s", timer->name, timer->at, stored.data)});
    return wm_done();
}

WM_TIMER_HANDLER(on_timer);
