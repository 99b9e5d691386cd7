#include "check.h"

#include <stdlib.h>

static wm_result try_view(wm_bytes value, wm_view **view) {
    return wm_message_view(&(wm_message){.value = value}, view);
}

static wm_view *view_of(const char *text) {
    wm_view *view = NULL;
    CHECK(try_view(wm_str(text), &view).outcome == WM_DONE);
    return view;
}

static bool is_rejected(const char *text, const char *reason) {
    wm_view *view = NULL;
    const wm_result result = try_view(wm_str(text), &view);
    return result.outcome == WM_REJECT && strstr(result.reason, reason) && !view;
}

static const char *nested(size_t depth) {
    char *brackets = wm_alloc(depth * 2);
    memset(brackets, '[', depth);
    memset(brackets + depth, ']', depth);
    return wm_format("{\"a\":%.*s}", (int)depth * 2, brackets).data;
}

static void only_a_valid_object_has_a_view(void) {
    CHECK(is_rejected(NULL, "tombstone") && is_rejected("[]", "not a JSON object") && is_rejected("1", "not a JSON object"));
    CHECK(is_rejected("{\"a\":[{\"b\":\"\xff\"}]}", "invalid UTF-8 at byte 12") && is_rejected("{}x", "text after"));
    CHECK(is_rejected("{\"a\":[01]}", "not JSON") && is_rejected("{\"a\":[\"\\ud800\"]}", "surrogate"));
    CHECK(wm_view_get(view_of(nested(WM_JSON_MAX_DEPTH - 1)), "a"));
    CHECK(is_rejected(nested(WM_JSON_MAX_DEPTH), "too deeply") && is_rejected(nested(1000000), "too deeply"));
}

static void each_type_is_set_and_the_rest_keep_their_bytes(void) {
    wm_view *view = view_of(" {\"n\": 19.90, \"\\u0061\":1, \"e\":\"\\u00e9\", \"big\": [1E5], \"a\":2, \"gone\":0} ");
    const wm_json *old = wm_view_get(view, "a");
    char key[] = "s\"";
    wm_view_set_string(view, key, wm_str(key));
    key[0] = 'x';
    wm_view_set_double(view, "a", 0.5);
    wm_view_set_bool(view, "b", true);
    wm_view_set_null(view, "\xff");
    wm_view_set_json(view, "copy", wm_view_get(view, "big"));
    wm_view_remove(view, "gone");
    CHECK(wm_equals(old->source, "2") && wm_json_is(wm_view_get(view, "\xff"), WM_JSON_NULL));
    CHECK(wm_equals(wm_view_get(view, "copy")->first->source, "1E5") && wm_equals(wm_view_get(view, "copy")->key, "copy"));
    CHECK(wm_equals(wm_view_written(view), "{\"n\": 19.90,\"a\":0.5,\"e\":\"\\u00e9\", \"big\": [1E5],"
                                           "\"s\\\"\":\"s\\\"\",\"b\":true,\"\xef\xbf\xbd\":null,\"copy\":[1E5]}"));
}

static void a_view_is_written_inside_other_json(void) {
    wm_view *view = view_of("{}");
    wm_writer list = {0};
    wm_write_array(&list, NULL);
    wm_write_view(&list, NULL, view);
    wm_write_view(&list, NULL, view_of("{\"x\":1}"));
    wm_write_end(&list);
    wm_view_set(view, "list", &list);
    CHECK(wm_equals(wm_view_written(view), "{\"list\":[{},{\"x\":1}]}"));
}

#define PICK(array) ((array)[random_below(COUNT(array))])

// Each key, and two ways to write it.
static const char *const keys[][3] = {
    {"a", "a", "\\u0061"}, {"", "", ""}, {"é\"", "é\\\"", "\\u00e9\\u0022"}, {"a longer key, over a block", "a longer key, over a block", "a longer key\\u002c over a block"},
};
static const char *const values[] = {
    "19.90", "-0", "1E5", "89490200001234567890", "null", "false", "\"\"", "\"\\\\\"", "\"},\\\"a\\\":\\/é\"", "[ ]", "{}",
    "{\"a\" : [1, {\"\":\"]\"}]}",
};
static const char *const spaces[] = {"", "", " ", "\r\n\t"};

// What a view should hold: the places in `keys` and `values` of each field.
typedef struct {
    size_t key[16];
    size_t value[16];
    size_t count;
} model;

static const char *random_object(model *fields) {
    const char *text = "";
    fields->count = random_below(7);
    for (size_t i = 0; i < fields->count; i++) {
        fields->key[i] = random_below(COUNT(keys));
        fields->value[i] = random_below(COUNT(values));
        const char *key = keys[fields->key[i]][1 + random_below(2)];
        text = wm_format("%s%s%s\"%s\"%s", text, i ? "," : "", PICK(spaces), key, PICK(spaces)).data;
        text = wm_format("%s:%s%s%s", text, PICK(spaces), values[fields->value[i]], PICK(spaces)).data;
    }
    return wm_format("%s{%s}%s", PICK(spaces), text, PICK(spaces)).data;
}

// Removes the fields with this key. Given a value, it keeps the first of them for it, or adds one.
static void change(model *fields, size_t key, const size_t *value) {
    const model old = *fields;
    fields->count = 0;
    for (size_t i = 0; i <= old.count; i++) {
        const bool is_target = i == old.count || old.key[i] == key;
        if (!is_target || value) {
            fields->key[fields->count] = is_target ? key : old.key[i];
            fields->value[fields->count++] = is_target ? *value : old.value[i];
        }
        value = is_target ? NULL : value;
    }
}

static void check_against(const model *fields, wm_view *view) {
    const wm_json *parsed = wm_json_parse(wm_view_written(view), NULL);
    CHECK(parsed);
    const wm_json *member = parsed->first;
    for (size_t i = 0; i < fields->count; i++, member = member->next) {
        CHECK(member && wm_equals(member->key, keys[fields->key[i]][0]) && wm_equals(member->source, values[fields->value[i]]));
    }
    CHECK(!member);
    const char *key = PICK(keys)[0];
    const wm_json *expected = wm_json_get(parsed, key);
    const wm_json *found = wm_view_get(view, key);
    CHECK(!found == !expected);
    if (found && expected) {
        CHECK(found->type == expected->type && !found->first == !expected->first);
        CHECK(wm_equals(found->source, wm_format("%.*s", (int)expected->source.size, expected->source.data).data));
        CHECK(!expected->string.data || wm_equals(found->string, expected->string.data));
    }
}

static void random_changes_agree_with_the_parser(void) {
    for (int round = 0; round < 2000; round++) {
        model fields;
        wm_view *view = view_of(random_object(&fields));
        for (int step = 0; step < 5; step++) {
            check_against(&fields, view);
            const size_t key = random_below(COUNT(keys));
            const size_t value = random_below(COUNT(values));
            if (random_below(2)) {
                wm_view_set_json(view, keys[key][0], wm_json_parse(wm_str(values[value]), NULL));
                change(&fields, key, &value);
            } else {
                wm_view_remove(view, keys[key][0]);
                change(&fields, key, NULL);
            }
        }
    }
}

static void damaged_text_is_refused_as_the_parser_does(void) {
    static const char damage[] = "\"\\{}[],:0e. \x01\xff";
    for (int round = 0; round < 20000; round++) {
        model fields;
        const wm_bytes text = wm_str(random_object(&fields));
        // Of the exact size, so that a sanitizer sees any read past the end.
        char *damaged = malloc(text.size);
        CHECK(damaged);
        memcpy(damaged, text.data, text.size);
        damaged[random_below(text.size)] = PICK(damage);
        const wm_bytes value = {damaged, text.size};
        wm_view *view = NULL;
        CHECK((try_view(value, &view).outcome == WM_DONE) == wm_json_is(wm_json_parse(value, NULL), WM_JSON_OBJECT));
        free(damaged);
    }
}

void test_view(void) {
    only_a_valid_object_has_a_view();
    each_type_is_set_and_the_rest_keep_their_bytes();
    a_view_is_written_inside_other_json();
    random_changes_agree_with_the_parser();
    damaged_text_is_refused_as_the_parser_does();
}
