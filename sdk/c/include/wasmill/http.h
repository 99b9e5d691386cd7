// Requests to the origins in the subscription's `allow.http`. A handler that sends none imports no HTTP.
#ifndef WASMILL_HTTP_H
#define WASMILL_HTTP_H

#include "../wasmill.h"

typedef struct {
    const char *method; // NULL is POST if there is a body, and otherwise GET.
    const char *url;    // In ASCII, without spaces and without a user name. See `wm_http_encode`.
    const wm_header *headers;
    size_t header_count;
    wm_bytes body;
    // The longest wait for the connection, the response, and each piece of its body. The engine's limits
    // still apply, and with 0 they alone do.
    uint32_t timeout_ms;
    bool status_only; // Leaves the response's body empty, so that one that is cut short or too large is no failure.
} wm_http_request;

typedef struct {
    int status;
    const wm_header *headers;
    size_t header_count;
    wm_bytes body; // Never absent. It is followed by a NUL, as each header's value is.
    // Who answered. Reasons name this and no more of the URL, whose other parts may be secret.
    const char *origin;
} wm_http_response;

// Adds a header after those that are there. It copies neither the name nor the value.
void wm_http_add_header(wm_http_request *request, const char *name, wm_bytes value);
// Adds a parameter to the URL, percent-encoded. An absent value adds nothing.
void wm_http_add_query(wm_http_request *request, const char *name, wm_bytes value);
// Sets the body, and adds `content-type: application/json` unless there is a content type.
void wm_http_set_json(wm_http_request *request, wm_bytes json);
// Percent-encodes all but letters, digits and `-._~`, which makes any bytes safe in a URL or a header.
WM_MUST_USE const char *wm_http_encode(wm_bytes bytes);

// Any status is a response, and no redirect is followed. A server that cannot be reached is `unavailable`, a
// malformed request a reject, and a timeout, an origin or address that is not allowed or any other error a retry.
WM_MUST_USE wm_result wm_http_send(wm_http_request request, wm_http_response *response);

// Passes 2xx. 401, 429, 502, 503 and 504 are `unavailable`, and 408 and other 5xx a retry, each with the wait in
// `Retry-After`. The rest, redirects included, are rejected.
WM_MUST_USE wm_result wm_http_ensure_success(const wm_http_response *response);
// The value of the first header with this name, in any case. It is absent if there is none.
wm_bytes wm_http_header(const wm_http_response *response, const char *name);
// The wait that `Retry-After` asks for, in seconds or as a date. False if it is absent or malformed.
WM_MUST_USE bool wm_http_retry_after(const wm_http_response *response, uint32_t *milliseconds);
// A body that cannot be read is no fault of the message, so these fail with a retry.
WM_MUST_USE wm_result wm_http_text(const wm_http_response *response, wm_bytes *text);
WM_MUST_USE wm_result wm_http_json(const wm_http_response *response, const wm_json **json);

#endif
