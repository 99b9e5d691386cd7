// Reading a response, and the outcome that its status stands for.

#ifndef _GNU_SOURCE
#define _GNU_SOURCE // NOLINT: the C library reserves this name so that we can ask for `strptime` and `timegm`.
#endif

#include "http_internal.h"

#include <stdlib.h>
#include <strings.h>
#include <time.h>

static const char *origin_of(const wm_http_response *response) {
    return response->origin ? response->origin : "the server";
}

wm_bytes wm_http_header(const wm_http_response *response, const char *name) {
    for (size_t i = 0; i < response->header_count; i++) {
        if (strcasecmp(response->headers[i].key, name) == 0) {
            return response->headers[i].value;
        }
    }
    return (wm_bytes){0};
}

wm_result wm_http_text(const wm_http_response *response, wm_bytes *text) {
    if (!wm_utf8_valid(response->body)) {
        return wm_retry("the response from %s is not UTF-8", origin_of(response));
    }
    *text = response->body;
    return wm_done();
}

wm_result wm_http_json(const wm_http_response *response, const wm_json **json) {
    // Some servers start with a byte order mark, which RFC 8259 lets a reader skip.
    const wm_bytes mark = wm_str("\xef\xbb\xbf");
    wm_bytes body = response->body;
    if (body.data && body.size >= mark.size && memcmp(body.data, mark.data, mark.size) == 0) {
        body = (wm_bytes){body.data + mark.size, body.size - mark.size};
    }
    const char *error = NULL;
    *json = wm_json_parse(body, &error);
    return *json ? wm_done() : wm_retry("the response from %s is not JSON: %s", origin_of(response), error);
}

static bool is_blank(const char *text) {
    return !text[strspn(text, " \t")];
}

static bool seconds_until(const char *text, uint64_t *seconds) {
    // HTTP's date, and the two old forms that a client must still accept.
    static const char *const forms[] = {"%a, %d %b %Y %T GMT", "%A, %d-%b-%y %T GMT", "%a %b %d %T %Y"};
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        struct tm date = {0};
        const char *rest = strptime(text, forms[i], &date);
        if (rest && is_blank(rest)) {
            const time_t wait = timegm(&date) - time(NULL);
            *seconds = wait > 0 ? (uint64_t)wait : 0;
            return true;
        }
    }
    return false;
}

bool wm_http_retry_after(const wm_http_response *response, uint32_t *milliseconds) {
    const char *text = wm_copy(wm_http_header(response, "retry-after")).data;
    if (!text) {
        return false;
    }
    text += strspn(text, " \t");
    const size_t digits = strspn(text, "0123456789");
    uint64_t seconds = 0;
    if (digits && is_blank(text + digits)) {
        seconds = strtoull(text, NULL, 10);
    } else if (!seconds_until(text, &seconds)) {
        return false;
    }
    *milliseconds = seconds > UINT32_MAX / 1000 ? UINT32_MAX : (uint32_t)seconds * 1000;
    return true;
}

wm_result wm_http_ensure_success(const wm_http_response *response) {
    const int status = response->status;
    if (status >= 200 && status < 300) {
        return wm_done();
    }
    wm_result failure = wm_reject("%s answered %d", origin_of(response), status);
    if (status == 401 || status == 429 || (status >= 502 && status <= 504)) {
        failure.outcome = WM_UNAVAILABLE;
    } else if (status == 408 || (status >= 500 && status < 600)) {
        failure.outcome = WM_RETRY;
    }
    uint32_t wait = 0;
    return wm_http_retry_after(response, &wait) ? wm_after(wait, failure) : failure;
}
