// Building a request, and checking it before it is sent.
#include "http_internal.h"

#include <strings.h>

// The engine ends an instance that sets more headers than this, and counts what it takes to hold each.
enum { MAX_HEADER_BYTES = 32 * 1024, HEADER_OVERHEAD = 72 };

static bool is_among(char c, const char *punctuation) {
    const bool is_alphanumeric = (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
    return is_alphanumeric || (c && strchr(punctuation, c));
}

static bool is_made_of(const char *text, const char *punctuation) {
    const char *at = text;
    while (at && is_among(*at, punctuation)) {
        at++;
    }
    return at != text && !*at;
}

static bool is_token(const char *text) {
    return is_made_of(text, "!#$%&'*+-.^_`|~");
}

const char *wm_http_encode(wm_bytes bytes) {
    static const char hex[] = "0123456789ABCDEF";
    const size_t size = bytes.data ? bytes.size : 0;
    char *text = wm_alloc_array(size + 1, 3);
    char *out = text;
    for (size_t i = 0; i < size; i++) {
        const unsigned char byte = (unsigned char)bytes.data[i];
        if (is_among(bytes.data[i], "-._~")) {
            *out++ = bytes.data[i];
        } else {
            *out++ = '%';
            *out++ = hex[byte >> 4];
            *out++ = hex[byte & 0xf];
        }
    }
    *out = '\0';
    return text;
}

void wm_http_add_header(wm_http_request *request, const char *name, wm_bytes value) {
    request->headers = wm_headers_with(request->headers, request->header_count++, (wm_header){name, value});
}

void wm_http_add_query(wm_http_request *request, const char *name, wm_bytes value) {
    if (!request->url || !value.data) {
        return;
    }
    // A fragment is never sent, and would hide what follows it.
    const size_t size = strcspn(request->url, "#");
    const char mark = memchr(request->url, '?', size) ? '&' : '?';
    request->url =
        wm_format("%.*s%c%s=%s", (int)size, request->url, mark, wm_http_encode(wm_str(name)), wm_http_encode(value)).data;
}

void wm_http_set_json(wm_http_request *request, wm_bytes json) {
    request->body = json;
    for (size_t i = 0; i < request->header_count; i++) {
        if (request->headers[i].key && strcasecmp(request->headers[i].key, "content-type") == 0) {
            return;
        }
    }
    wm_http_add_header(request, "content-type", wm_str("application/json"));
}

static wm_result split(const char *text, wm_url *url) {
    url->is_https = text && strncasecmp(text, "https://", strlen("https://")) == 0;
    if (!text || (!url->is_https && strncasecmp(text, "http://", strlen("http://")) != 0)) {
        return wm_reject("the URL does not start with http:// or https://");
    }
    const size_t scheme_size = strlen(url->is_https ? "https://" : "http://");
    const size_t origin_size = scheme_size + strcspn(text + scheme_size, "/?#");
    url->origin = wm_copy((wm_bytes){text, origin_size}).data;
    url->authority = url->origin + scheme_size;
    if (!is_made_of(url->authority, "-._:[]")) {
        return wm_reject("the URL's host is not valid, or has a user name");
    }
    const char *path = text + origin_size;
    const size_t path_size = strcspn(path, "#");
    for (size_t i = 0; i < path_size; i++) {
        if ((signed char)path[i] <= ' ' || path[i] == 0x7f) {
            return wm_reject("the URL of a request to %s holds a byte that must be percent-encoded", url->origin);
        }
    }
    url->path = wm_format("%s%.*s", *path == '/' ? "" : "/", (int)path_size, path).data;
    return wm_done();
}

static wm_result check_header(const wm_header *header, const char *origin) {
    if (!is_token(header->key)) {
        return wm_reject("a header for %s has a name that is not valid", origin);
    }
    for (size_t i = 0; header->value.data && i < header->value.size; i++) {
        const unsigned char byte = (unsigned char)header->value.data[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f) {
            return wm_reject("the header `%s` for %s holds a line break or another control character", header->key, origin);
        }
    }
    return wm_done();
}

// Counts as the engine does, or a little more. It starts with the length, which the SDK may add.
static uint64_t size_of_headers(const wm_http_request *request) {
    uint64_t size = strlen("content-length") + strlen("4294967295") + HEADER_OVERHEAD;
    for (size_t i = 0; i < request->header_count; i++) {
        const wm_header *header = &request->headers[i];
        size += strlen(header->key) + (header->value.data ? header->value.size : 0) + HEADER_OVERHEAD;
    }
    return size;
}

wm_result wm_http_send(wm_http_request request, wm_http_response *response) {
    *response = (wm_http_response){.body = wm_str("")};
    wm_url url = {0};
    WM_TRY(split(request.url, &url));
    response->origin = url.origin;
    if (!request.method) {
        request.method = request.body.data ? "POST" : "GET";
    }
    if (!is_token(request.method)) {
        return wm_reject("the request's method is not valid");
    }
    for (size_t i = 0; i < request.header_count; i++) {
        WM_TRY(check_header(&request.headers[i], url.origin));
    }
    if (size_of_headers(&request) > MAX_HEADER_BYTES) {
        return wm_reject("the headers for %s are over %d KiB", url.origin, MAX_HEADER_BYTES / 1024);
    }
    return wm_host_send(&request, &url, response);
}
