#include "check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char document[] = " {\"a\": [1, -2.5e+3, true, false, null, {}, []], \"n\": 1,\r\n\t"
                               "\"s\": \"\\u00e9\\u20AC\\ud83d\\ude00\\n\\/\\\\é😀\", \"\\u006e\": 2}";

static const wm_json *parse(const char *text) {
    return wm_json_parse(wm_str(text), NULL);
}

// From an allocation of the exact size, so that a sanitizer sees any read past the end.
static bool accepts(const char *text, size_t size) {
    char *exact = malloc(size ? size : 1);
    CHECK(exact);
    memcpy(exact, text, size);
    const char *error = NULL;
    const bool accepted = wm_json_parse((wm_bytes){exact, size}, &error);
    free(exact);
    CHECK(accepted == !error);
    return accepted;
}

static void values_are_read(void) {
    const wm_json *root = parse(document);
    const wm_json *array = wm_json_get(root, "a");
    int64_t integer = 0;
    double real = 0;
    bool flag = false;
    wm_bytes text = {0};
    CHECK(wm_json_int(wm_json_get(root, "n"), &integer) && integer == 2);
    CHECK(wm_json_double(array->first->next, &real) && real == -2500);
    CHECK(wm_json_bool(array->first->next->next, &flag) && flag);
    CHECK(wm_json_string(wm_json_get(root, "s"), &text) && wm_equals(text, "é€😀\n/\\é😀"));
    CHECK(wm_json_string(parse("\"a\\u0000b\""), &text) && text.size == 3);
    CHECK(!wm_json_get(wm_json_get(root, "missing"), "deeper") && !wm_json_get(array, ""));
    CHECK(!wm_json_string(array, &text) && !wm_json_bool(NULL, &flag) && !wm_json_double(parse("1e999"), &real));
}

static void integers_are_exact(void) {
    int64_t value = 0;
    CHECK(wm_json_int(parse("9223372036854775807"), &value) && value == INT64_MAX);
    CHECK(wm_json_int(parse("-9223372036854775808"), &value) && value == INT64_MIN);
    const char *others[] = {"9223372036854775808", "-9223372036854775809", "18446744073709551617", "1.0", "1e2", "\"1\""};
    for (size_t i = 0; i < COUNT(others); i++) {
        CHECK(!wm_json_int(parse(others[i]), &value) && value == INT64_MIN);
    }
}

static void bad_input_is_refused(void) {
    const char *bad[] = {
        "", " ", "nul", "True", "NaN", "1 2", "01", "-", "+1", "1.", ".5", "1e", "1e+-1", "0x1", "[1,]", "[,1]",
        "[1 2]", "[1}", "{\"a\"}", "{\"a\":}", "{\"a\":1,}", "{a:1}", "{1:1}", "'a'", "1//", "\f1", "\xef\xbb\xbf{}",
        "\"\n\"", "\"\\x\"", "\"\\u12\"", "\"\\u12g4\"", "\"\\ud800\"", "\"\\udc00\\udc00\"", "\"\\ud800\\u0041\"",
        "\"\x80\"", "\"\xc0\xaf\"", "\"\xe0\x80\xaf\"", "\"\xed\xa0\x80\"", "\"\xf4\x90\x80\x80\"", "\"\xe2\x82\"",
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        if (accepts(bad[i], strlen(bad[i]))) {
            wm_panic("accepted: %s", bad[i]);
        }
    }
    CHECK(!accepts("1\0", 2) && !accepts("\"\\\0\"", 4) && !parse(NULL));
    const char *error = NULL;
    CHECK(!wm_json_parse(wm_str("[1,]"), &error) && strcmp(error, "expected a value at byte 3") == 0);
}

static void cut_or_damaged_input_is_safe(void) {
    char damaged[sizeof document];
    for (size_t at = 0; at < sizeof document - 1; at++) {
        CHECK(!accepts(document, at));
        memcpy(damaged, document, sizeof document);
        for (int byte = 0; byte < 256; byte++) {
            damaged[at] = (char)byte;
            accepts(damaged, sizeof document - 1);
        }
    }
}

static bool accepts_depth(size_t depth) {
    char *text = wm_alloc(depth * 2);
    memset(text, '[', depth);
    memset(text + depth, ']', depth);
    return accepts(text, depth * 2);
}

static void values_are_written(void) {
    wm_writer writer = {0};
    wm_write_object(&writer, NULL);
    wm_write_array(&writer, "a\"");
    wm_write_int(&writer, NULL, INT64_MIN);
    wm_write_double(&writer, NULL, 0.1);
    wm_write_double(&writer, NULL, 0.1 + 0.2);
    wm_write_double(&writer, NULL, NAN);
    wm_write_bool(&writer, NULL, false);
    wm_write_string(&writer, NULL, wm_str(NULL));
    wm_write_end(&writer);
    wm_write_string(&writer, "s", wm_str("é\\\n\x01\xff["));
    wm_write_json(&writer, "j", parse(" [1.50] "));
    wm_write_end(&writer);
    CHECK(strcmp(wm_written(&writer).data, "{\"a\\\"\":[-9223372036854775808,0.1,0.30000000000000004,null,false,null],"
                                           "\"s\":\"é\\\\\\n\\u0001\xef\xbf\xbd[\",\"j\":[1.50]}") == 0);
}

static void strings_of_any_size_read_back(void) {
    char text[700];
    for (size_t size = 0; size < sizeof text; size++) {
        text[size] = (char)(size % 128);
        wm_writer writer = {0};
        wm_write_string(&writer, NULL, (wm_bytes){text, size});
        wm_bytes back = {0};
        CHECK(wm_json_string(wm_json_parse(wm_written(&writer), NULL), &back));
        CHECK(back.size == size && memcmp(back.data, text, size) == 0);
    }
}

// Strings are read and written in blocks, so each place in one of each length is tried.
static void a_special_byte_is_found_anywhere(void) {
    static const char *const specials[][2] = {{"\"", "\\\""}, {"\\", "\\\\"}, {"\x1f", "\\u001f"}, {"é", "é"}, {"\x7f", "\x7f"}};
    const char *plain = "abcdefghijklmnopqrstuvwxyz0123456789";
    for (size_t i = 0; i < COUNT(specials); i++) {
        for (int before = 0; before < 36; before++) {
            for (int after = 0; after < 20; after++) {
                const wm_bytes text = wm_format("%.*s%s%.*s", before, plain, specials[i][0], after, plain);
                const char *quoted = wm_format("\"%.*s%s%.*s\"", before, plain, specials[i][1], after, plain).data;
                wm_writer writer = {0};
                wm_write_object(&writer, NULL);
                wm_write_string(&writer, text.data, text);
                wm_write_end(&writer);
                CHECK(wm_equals(wm_written(&writer), wm_format("{%s:%s}", quoted, quoted).data));
                const wm_json *member = wm_json_get(parse(wm_written(&writer).data), text.data);
                CHECK(member && strcmp(member->string.data, text.data) == 0 && wm_equals(member->source, quoted));
            }
        }
    }
}

static void keys_that_differ_in_one_byte_are_told_apart(void) {
    for (size_t size = 1; size < 20; size++) {
        char key[20] = {0};
        memset(key, 'k', size);
        const wm_json *object = parse(wm_format("{\"%s\":1}", key).data);
        CHECK(wm_json_get(object, key) && !wm_json_get(object, key + 1));
        for (size_t i = 0; i < size; i++) {
            key[i] = 'x';
            CHECK(!wm_json_get(object, key));
            key[i] = 'k';
        }
    }
}

static void numbers_agree_with_the_c_library(void) {
    for (int i = 0; i < 20000; i++) {
        const long long integer = (long long)(random_below(INT64_MAX) >> random_below(63)) * (i % 2 ? -1 : 1);
        wm_writer writer = {0};
        wm_write_int(&writer, NULL, integer);
        CHECK(wm_equals(wm_written(&writer), wm_format("%lld", integer).data));

        const double value = strtod(wm_format("%llde-%d", integer, (int)random_below(22)).data, NULL);
        char expected[32];
        int digits = 15;
        do {
            (void)snprintf(expected, sizeof expected, "%.*g", digits++, value);
        } while (strtod(expected, NULL) != value);
        writer = (wm_writer){0};
        wm_write_double(&writer, NULL, value);
        double back = 0;
        CHECK(wm_equals(wm_written(&writer), expected) && wm_json_double(parse(expected), &back) && back == value);
    }
    double zero = 1;
    CHECK(wm_json_double(parse("-0.0"), &zero) && zero == 0 && signbit(zero));
}

static void omit_a_key(void) {
    wm_writer writer = {0};
    wm_write_object(&writer, NULL);
    wm_write_null(&writer, NULL);
}

static void omit_an_end(void) {
    wm_writer writer = {0};
    wm_write_array(&writer, NULL);
    CHECK(wm_written(&writer).size);
}

void test_json(void) {
    CHECK(panics(omit_a_key, "needs a key") && panics(omit_an_end, "still open"));
    values_are_read();
    integers_are_exact();
    bad_input_is_refused();
    cut_or_damaged_input_is_safe();
    CHECK(accepts_depth(WM_JSON_MAX_DEPTH) && !accepts_depth(WM_JSON_MAX_DEPTH + 1) && !accepts_depth(1000000));
    values_are_written();
    strings_of_any_size_read_back();
    a_special_byte_is_found_anywhere();
    keys_that_differ_in_one_byte_are_told_apart();
    numbers_agree_with_the_c_library();
}
