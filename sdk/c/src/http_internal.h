// Between the HTTP client and what carries its requests.
#ifndef WASMILL_HTTP_INTERNAL_H
#define WASMILL_HTTP_INTERNAL_H

#include "internal.h"

#include <wasmill/http.h>

// A URL that is known to be ASCII.
typedef struct {
    bool is_https;
    const char *origin;
    const char *authority;
    const char *path; // With the query.
} wm_url;

// From http_wasi.c in WebAssembly, and from testing.c natively. The request is checked, and has its method.
wm_result wm_host_send(const wm_http_request *request, const wm_url *url, wm_http_response *response);

// Cases of wasi:http's `error-code`, by their number.
enum { WM_HTTP_REQUEST_DENIED = 15, WM_HTTP_RESPONSE_INCOMPLETE = 25, WM_HTTP_INTERNAL_ERROR = 38 };

// What a case of `error-code` means for the message.
wm_result wm_http_failure(const char *origin, unsigned code);

#endif
