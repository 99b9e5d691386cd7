// One request over wasi:http. Each handle is dropped on every path, and before the one that it came from.
#include "http_internal.h"

#ifdef __wasm__

#include "wasi_http.h"

#include <strings.h>

enum { READ_SIZE = 1 << 20 };

// The first cases of `method`. The next one is `other`.
static const char *const methods[] = {"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"};

// Opens the body of a request or a response, or the stream of a body. That fails only the second time.
static wasi_handle open_once(void (*open)(wasi_handle, wasi_result *), wasi_handle parent) {
    wasi_result result;
    open(parent, &result);
    if (result.failed) {
        wm_panic("wasi:http refused to open a body");
    }
    return result.handle;
}

static void wait_for(wasi_handle pollable) {
    wm_wasi_pollable_block(pollable);
    wm_wasi_pollable_drop(pollable);
}

static bool append(wasi_handle fields, const char *name, wm_bytes value) {
    wasi_result result;
    wm_wasi_fields_append(fields, name, strlen(name), value.data, value.data ? value.size : 0, &result);
    return !result.failed;
}

// Returns the name of a header that the engine refuses, or NULL.
static const char *append_headers(wasi_handle fields, const wm_http_request *request) {
    for (size_t i = 0; i < request->header_count; i++) {
        const wm_header *header = &request->headers[i];
        if (strcasecmp(header->key, "content-length") != 0 && !append(fields, header->key, header->value)) {
            return header->key;
        }
    }
    // Some servers refuse these methods without a length, even if there is no body.
    const wm_bytes method = wm_str(request->method);
    const size_t size = request->body.data ? request->body.size : 0;
    const bool has_length = size || wm_equals(method, "POST") || wm_equals(method, "PUT") || wm_equals(method, "PATCH");
    return !has_length || append(fields, "content-length", wm_format("%zu", size)) ? NULL : "content-length";
}

static wm_result new_request(const wm_http_request *request, const wm_url *url, wasi_handle *outgoing) {
    const wasi_handle fields = wm_wasi_fields_new();
    const char *refused = append_headers(fields, request);
    if (refused) {
        wm_wasi_fields_drop(fields);
        return wm_reject("the header `%s` for %s is one that only the engine sets", refused, url->origin);
    }
    unsigned method = 0;
    while (method < sizeof methods / sizeof *methods && strcmp(methods[method], request->method) != 0) {
        method++;
    }
    *outgoing = wm_wasi_request_new(fields);
    if (wm_wasi_request_set_method(*outgoing, method, request->method, strlen(request->method)) ||
        wm_wasi_request_set_scheme(*outgoing, true, url->is_https, NULL, 0) ||
        wm_wasi_request_set_authority(*outgoing, true, url->authority, strlen(url->authority)) ||
        wm_wasi_request_set_path(*outgoing, true, url->path, strlen(url->path))) {
        wm_wasi_request_drop(*outgoing);
        return wm_reject("the URL of a request to %s is not valid", url->origin);
    }
    return wm_done();
}

static wasi_handle new_options(uint32_t timeout_ms) {
    const uint64_t nanoseconds = (uint64_t)timeout_ms * 1000000;
    const wasi_handle options = wm_wasi_options_new();
    // wasmill supports all three.
    (void)wm_wasi_options_set_connect(options, true, nanoseconds);
    (void)wm_wasi_options_set_first_byte(options, true, nanoseconds);
    (void)wm_wasi_options_set_between_bytes(options, true, nanoseconds);
    return options;
}

static bool write_all(wasi_handle stream, wm_bytes bytes, wasi_stream_error *error) {
    for (size_t written = 0; bytes.data && written < bytes.size;) {
        wasi_room room;
        wm_wasi_output_room(stream, &room);
        if (room.failed) {
            *error = room.error;
            return false;
        }
        if (!room.size) {
            wait_for(wm_wasi_output_subscribe(stream));
            continue;
        }
        const size_t size = room.size < bytes.size - written ? (size_t)room.size : bytes.size - written;
        wasi_transfer transfer;
        wm_wasi_output_write(stream, bytes.data + written, size, &transfer);
        if (transfer.failed) {
            *error = transfer.error;
            return false;
        }
        written += size;
    }
    return true;
}

// A write fails only when the request has, and then the response says why.
static void write_body(wasi_handle body, wm_bytes bytes) {
    const wasi_handle stream = open_once(wm_wasi_outgoing_stream, body);
    wasi_stream_error error;
    const bool is_whole = write_all(stream, bytes, &error);
    if (!is_whole && !error.closed) {
        wm_wasi_error_drop(error.cause);
    }
    wm_wasi_output_drop(stream);
    if (is_whole) {
        wasi_http_result ignored;
        wm_wasi_outgoing_finish(body, false, 0, &ignored);
    } else {
        wm_wasi_outgoing_drop(body);
    }
}

static void read_headers(wasi_handle incoming, wm_http_response *response) {
    const wasi_handle fields = wm_wasi_response_headers(incoming);
    wasi_fields entries;
    wm_wasi_fields_entries(fields, &entries);
    wm_wasi_fields_drop(fields);
    wm_header *headers = wm_alloc_array(entries.count, sizeof *headers);
    for (size_t i = 0; i < entries.count; i++) {
        const wm_bytes value = entries.items[i].value;
        headers[i] = (wm_header){entries.items[i].name.data, value.size ? value : wm_str("")};
    }
    response->headers = headers;
    response->header_count = entries.count;
}

typedef struct piece {
    const struct piece *previous;
    wm_bytes bytes;
} piece;

static wm_bytes join(const piece *last, size_t size) {
    if (!last || !last->previous) {
        return last ? last->bytes : wm_str("");
    }
    char *whole = wm_alloc(size + 1);
    char *at = whole + size;
    *at = '\0';
    for (; last; last = last->previous) {
        at -= last->bytes.size;
        memcpy(at, last->bytes.data, last->bytes.size);
    }
    return (wm_bytes){whole, size};
}

static wm_result read_all(wasi_handle stream, wm_http_response *response) {
    const piece *last = NULL;
    size_t size = 0;
    wasi_transfer read;
    for (wm_wasi_input_read(stream, READ_SIZE, &read); !read.failed; wm_wasi_input_read(stream, READ_SIZE, &read)) {
        if (read.bytes.size) {
            piece *added = wm_alloc(sizeof *added);
            *added = (piece){last, read.bytes};
            last = added;
            size += read.bytes.size;
        }
    }
    if (read.error.closed) {
        response->body = join(last, size);
        return wm_done();
    }
    wasi_http_result cause;
    wm_wasi_error_code(read.error.cause, &cause);
    wm_wasi_error_drop(read.error.cause);
    return wm_http_failure(response->origin, cause.failed ? cause.error.code : WM_HTTP_RESPONSE_INCOMPLETE);
}

static wm_result read_body(wasi_handle incoming, wm_http_response *response) {
    const wasi_handle body = open_once(wm_wasi_response_body, incoming);
    const wasi_handle stream = open_once(wm_wasi_incoming_stream, body);
    const wm_result result = read_all(stream, response);
    wm_wasi_input_drop(stream);
    wm_wasi_incoming_drop(body);
    return result;
}

static wm_result receive(wasi_handle future, bool status_only, wm_http_response *response) {
    wait_for(wm_wasi_future_subscribe(future));
    wasi_arrival arrival;
    wm_wasi_future_get(future, &arrival);
    if (!arrival.ready || arrival.already_taken) {
        return wm_http_failure(response->origin, WM_HTTP_INTERNAL_ERROR);
    }
    if (arrival.result.failed) {
        return wm_http_failure(response->origin, arrival.result.error.code);
    }
    const wasi_handle incoming = arrival.result.handle;
    response->status = wm_wasi_response_status(incoming);
    read_headers(incoming, response);
    const wm_result result = status_only ? wm_done() : read_body(incoming, response);
    wm_wasi_response_drop(incoming);
    return result;
}

static wm_result exchange(const wm_http_request *request, const wm_url *url, wm_http_response *response) {
    wasi_handle outgoing = 0;
    WM_TRY(new_request(request, url, &outgoing));
    const wasi_handle body = open_once(wm_wasi_request_body, outgoing);
    const bool has_options = request->timeout_ms > 0;
    wasi_http_result future;
    wm_wasi_send(outgoing, has_options, has_options ? new_options(request->timeout_ms) : 0, &future);
    if (future.failed) {
        wm_wasi_outgoing_drop(body);
        return wm_http_failure(url->origin, future.error.code);
    }
    write_body(body, request->body);
    const wm_result result = receive(future.handle, request->status_only, response);
    wm_wasi_future_drop(future.handle);
    return result;
}

wm_result wm_host_send(const wm_http_request *request, const wm_url *url, wm_http_response *response) {
    wm_host_results_in_arena(true);
    const wm_result result = exchange(request, url, response);
    wm_host_results_in_arena(false);
    return result;
}

#endif
