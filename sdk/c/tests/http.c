#include "../src/http_internal.h"
#include "check.h"

#include <time.h>

static wm_http_request seen;

static wm_result echo(const wm_http_request *request, wm_http_response *response) {
    seen = *request;
    if (strstr(request->url, "/down")) {
        return wm_unavailable("down");
    }
    *response = (wm_http_response){201, request->headers, request->header_count, request->body, NULL};
    return wm_done();
}

static void a_request_is_built_and_its_response_read(void) {
    wm_http_request request = {.url = "https://shop.test:8443/a?b#c", .timeout_ms = 5};
    wm_http_add_query(&request, "c d", wm_str("1&e=é"));
    wm_http_add_query(&request, "absent", wm_str(NULL));
    wm_http_add_header(&request, "X-Id", (wm_bytes){"71", 1});
    wm_http_set_json(&request, wm_str("{}"));
    wm_http_set_json(&request, (wm_bytes){"[1]x", 3});
    wm_http_response response;
    CHECK(wm_http_send(request, &response).outcome == WM_DONE && wm_http_ensure_success(&response).outcome == WM_DONE);
    CHECK(strcmp(seen.url, "https://shop.test:8443/a?b&c%20d=1%26e%3D%C3%A9") == 0 && strcmp(seen.method, "POST") == 0);
    CHECK(response.header_count == 2 && wm_equals(wm_http_header(&response, "Content-Type"), "application/json"));
    CHECK(strcmp(wm_http_header(&response, "x-id").data, "7") == 0 && !wm_http_header(&response, "x").data);
    CHECK(strcmp(response.origin, "https://shop.test:8443") == 0);
    const wm_json *json = NULL;
    wm_bytes text = {0};
    CHECK(wm_http_json(&response, &json).outcome == WM_DONE && wm_json_is(json, WM_JSON_ARRAY));
    CHECK(wm_http_text(&response, &text).outcome == WM_DONE && strcmp(text.data, "[1]") == 0);
    response.body = wm_str("\xff");
    CHECK(wm_http_json(&response, &json).outcome == WM_RETRY && wm_http_text(&response, &text).outcome == WM_RETRY);

    request.status_only = true;
    CHECK(wm_http_send(request, &response).outcome == WM_DONE && wm_equals(response.body, ""));
    CHECK(wm_http_send((wm_http_request){.url = "HTTP://[::1]/down"}, &response).outcome == WM_UNAVAILABLE);
    CHECK(strcmp(seen.method, "GET") == 0);
}

static bool is_rejected(wm_http_request request) {
    wm_http_response response;
    seen.url = NULL;
    const wm_result result = wm_http_send(request, &response);
    return result.outcome == WM_REJECT && !seen.url && !strstr(result.reason, "secret");
}

static void a_malformed_request_is_not_sent_or_quoted(void) {
    const char *urls[] = {NULL, "", "ftp://a/secret", "http://", "http:///secret", "http://me:secret@a/", "http://a b/",
                          "http://a/secret word", "http://a/secret\r\nb: c", "http://a/secret\xff"};
    for (size_t i = 0; i < COUNT(urls); i++) {
        CHECK(is_rejected((wm_http_request){.url = urls[i]}));
    }
    const wm_header headers[] = {{"a", wm_str("secret\r\nb: c")}, {"a", {"\0", 1}}, {"a b", {0}}, {"", {0}}, {NULL, {0}}};
    for (size_t i = 0; i < COUNT(headers); i++) {
        CHECK(is_rejected((wm_http_request){.url = "http://a", .headers = &headers[i], .header_count = 1}));
    }
    CHECK(is_rejected((wm_http_request){.method = "GET /", .url = "http://a"}));
}

static void headers_over_the_engines_limit_are_rejected(void) {
    static char filler[32 * 1024];
    memset(filler, 'a', sizeof filler);
    wm_header header = {"a", {filler, sizeof filler - 256}};
    const wm_http_request one = {.url = "http://a", .headers = &header, .header_count = 1};
    CHECK(!is_rejected(one) && seen.url);
    header.value.size = sizeof filler - 100; // It would fit, but for `content-length`.
    CHECK(is_rejected(one));

    wm_http_request many = {.url = "http://a"};
    for (int i = 0; i < 450; i++) {
        wm_http_add_header(&many, wm_format("h%d", i).data, wm_str("1"));
    }
    CHECK(is_rejected(many));
}

static void json_may_follow_a_byte_order_mark(void) {
    const wm_json *json = NULL;
    CHECK(wm_http_json(&(wm_http_response){.body = wm_str("\xef\xbb\xbf[1]")}, &json).outcome == WM_DONE);
    CHECK(json && wm_equals(json->source, "[1]"));
    CHECK(wm_http_json(&(wm_http_response){.body = wm_str("\xef\xbb\xbf")}, &json).outcome == WM_RETRY);
}

static wm_result answered(int status, const char *retry_after) {
    const wm_header header = {"Retry-After", wm_str(retry_after)};
    return wm_http_ensure_success(&(wm_http_response){.status = status, .headers = &header, .header_count = 1});
}

static void statuses_and_errors_have_their_outcomes(void) {
    const int statuses[][5] = {
        [WM_DONE] = {200, 201, 202, 204, 299},
        [WM_RETRY] = {408, 500, 501, 505, 599},
        [WM_REJECT] = {199, 302, 403, 404, 600},
        [WM_UNAVAILABLE] = {401, 429, 502, 503, 504},
    };
    for (unsigned outcome = 0; outcome < COUNT(statuses); outcome++) {
        for (size_t i = 0; i < COUNT(*statuses); i++) {
            const wm_result result = answered(statuses[outcome][i], "2");
            CHECK(result.outcome == outcome && result.has_after == (outcome == WM_RETRY || outcome == WM_UNAVAILABLE));
        }
    }
    const wm_result denied = wm_http_failure("http://a", WM_HTTP_REQUEST_DENIED);
    CHECK(denied.outcome == WM_RETRY && strstr(denied.reason, "allow.http"));
    const wm_result prohibited = wm_http_failure("http://a", 4); // destination-IP-prohibited
    CHECK(prohibited.outcome == WM_RETRY && strstr(prohibited.reason, "not allowed by `allow.networks`"));
    CHECK(wm_http_failure("http://a", WM_HTTP_RESPONSE_INCOMPLETE).outcome == WM_UNAVAILABLE);
}

static void retry_after_takes_seconds_or_a_date(void) {
    CHECK(answered(503, " 120 ").after_ms == 120000 && answered(503, "99999999999999999999999").after_ms == UINT32_MAX);
    const char *past[] = {"0", "Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"};
    for (size_t i = 0; i < COUNT(past); i++) {
        CHECK(answered(503, past[i]).has_after && answered(503, past[i]).after_ms == 0);
    }
    const char *malformed[] = {NULL, "", "-1", "1.5", "soon", "Sun, 06 Nov 1994"};
    for (size_t i = 0; i < COUNT(malformed); i++) {
        CHECK(!answered(503, malformed[i]).has_after);
    }
    char date[40];
    const time_t later = time(NULL) + 3600;
    CHECK(strftime(date, sizeof date, "%a, %d %b %Y %T GMT", gmtime(&later)));
    CHECK(answered(503, date).after_ms > 3000000 && answered(503, date).after_ms <= 3600000);
}

static void send_without_a_server(void) {
    CHECK(is_rejected((wm_http_request){.url = "http://a"}));
}

void test_http(void) {
    CHECK(panics(send_without_a_server, "wm_test_serve"));
    wm_test_serve(echo);
    a_request_is_built_and_its_response_read();
    a_malformed_request_is_not_sent_or_quoted();
    headers_over_the_engines_limit_are_rejected();
    json_may_follow_a_byte_order_mark();
    statuses_and_errors_have_their_outcomes();
    retry_after_takes_seconds_or_a_date();
}
