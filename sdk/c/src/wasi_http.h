// The canonical ABI of what a client needs from wit/wasi/http.wit. The structs have its layout in 32-bit memory.
// A result that is more than one number is written through the last parameter.
#ifndef WASMILL_WASI_HTTP_H
#define WASMILL_WASI_HTTP_H

#include <wasmill/bytes.h>

typedef int32_t wasi_handle;

// `error-code`. The details that some cases have are not read.
typedef struct {
    uint8_t code;
    uint64_t details[3];
} wasi_error;

// `stream-error`
typedef struct {
    bool closed;
    wasi_handle cause;
} wasi_stream_error;

// `result<own<T>>`, and `result<_, header-error>`, which is shorter.
typedef struct {
    bool failed;
    wasi_handle handle;
} wasi_result;

// `result<own<T>, error-code>`, and also `result<_, error-code>` and `option<error-code>`.
typedef struct {
    bool failed;
    union {
        wasi_handle handle;
        wasi_error error;
    };
} wasi_http_result;

// `option<result<result<incoming-response, error-code>>>`
typedef struct {
    bool ready;
    _Alignas(uint64_t) bool already_taken;
    wasi_http_result result;
} wasi_arrival;

// `result<u64, stream-error>`
typedef struct {
    bool failed;
    union {
        uint64_t size;
        wasi_stream_error error;
    };
} wasi_room;

// `result<list<u8>, stream-error>`, and `result<_, stream-error>`.
typedef struct {
    bool failed;
    union {
        wm_bytes bytes;
        wasi_stream_error error;
    };
} wasi_transfer;

typedef struct {
    wm_bytes name;
    wm_bytes value;
} wasi_field;

typedef struct {
    const wasi_field *items;
    size_t count;
} wasi_fields;

_Static_assert(sizeof(wasi_error) == 32 && sizeof(wasi_http_result) == 40, "error-code");
_Static_assert(sizeof(wasi_arrival) == 56 && offsetof(wasi_arrival, result) == 16, "future-incoming-response.get");
_Static_assert(sizeof(wasi_room) == 16 && sizeof(wasi_transfer) == 12, "the results of streams");

#define WASI(interface, name) __attribute__((import_module("wasi:" interface "@0.2.0"), import_name(name)))
#define TYPES(name) WASI("http/types", name)
#define STREAMS(name) WASI("io/streams", name)

WASI("io/error", "[resource-drop]error") void wm_wasi_error_drop(wasi_handle error);
TYPES("http-error-code") void wm_wasi_error_code(wasi_handle error, wasi_http_result *code);

WASI("io/poll", "[method]pollable.block") void wm_wasi_pollable_block(wasi_handle pollable);
WASI("io/poll", "[resource-drop]pollable") void wm_wasi_pollable_drop(wasi_handle pollable);

STREAMS("[method]input-stream.blocking-read") void wm_wasi_input_read(wasi_handle stream, uint64_t most, wasi_transfer *read);
STREAMS("[resource-drop]input-stream") void wm_wasi_input_drop(wasi_handle stream);
STREAMS("[method]output-stream.check-write") void wm_wasi_output_room(wasi_handle stream, wasi_room *room);
STREAMS("[method]output-stream.write")
void wm_wasi_output_write(wasi_handle stream, const char *data, size_t size, wasi_transfer *written);
STREAMS("[method]output-stream.subscribe") wasi_handle wm_wasi_output_subscribe(wasi_handle stream);
STREAMS("[resource-drop]output-stream") void wm_wasi_output_drop(wasi_handle stream);

TYPES("[constructor]fields") wasi_handle wm_wasi_fields_new(void);
TYPES("[method]fields.append")
void wm_wasi_fields_append(wasi_handle fields, const char *name, size_t name_size, const char *value, size_t value_size,
                           wasi_result *appended);
TYPES("[method]fields.entries") void wm_wasi_fields_entries(wasi_handle fields, wasi_fields *entries);
TYPES("[resource-drop]fields") void wm_wasi_fields_drop(wasi_handle fields);

// Each setter returns true if it fails.
TYPES("[constructor]outgoing-request") wasi_handle wm_wasi_request_new(wasi_handle headers);
TYPES("[method]outgoing-request.set-method")
bool wm_wasi_request_set_method(wasi_handle request, unsigned method, const char *other, size_t other_size);
TYPES("[method]outgoing-request.set-scheme")
bool wm_wasi_request_set_scheme(wasi_handle request, bool present, unsigned scheme, const char *other, size_t other_size);
TYPES("[method]outgoing-request.set-authority")
bool wm_wasi_request_set_authority(wasi_handle request, bool present, const char *text, size_t size);
TYPES("[method]outgoing-request.set-path-with-query")
bool wm_wasi_request_set_path(wasi_handle request, bool present, const char *text, size_t size);
TYPES("[method]outgoing-request.body") void wm_wasi_request_body(wasi_handle request, wasi_result *body);
TYPES("[resource-drop]outgoing-request") void wm_wasi_request_drop(wasi_handle request);

TYPES("[constructor]request-options") wasi_handle wm_wasi_options_new(void);
TYPES("[method]request-options.set-connect-timeout")
bool wm_wasi_options_set_connect(wasi_handle options, bool present, uint64_t nanoseconds);
TYPES("[method]request-options.set-first-byte-timeout")
bool wm_wasi_options_set_first_byte(wasi_handle options, bool present, uint64_t nanoseconds);
TYPES("[method]request-options.set-between-bytes-timeout")
bool wm_wasi_options_set_between_bytes(wasi_handle options, bool present, uint64_t nanoseconds);

TYPES("[method]outgoing-body.write") void wm_wasi_outgoing_stream(wasi_handle body, wasi_result *stream);
TYPES("[static]outgoing-body.finish")
void wm_wasi_outgoing_finish(wasi_handle body, bool has_trailers, wasi_handle trailers, wasi_http_result *finished);
TYPES("[resource-drop]outgoing-body") void wm_wasi_outgoing_drop(wasi_handle body);

WASI("http/outgoing-handler", "handle")
void wm_wasi_send(wasi_handle request, bool has_options, wasi_handle options, wasi_http_result *future);

TYPES("[method]future-incoming-response.subscribe") wasi_handle wm_wasi_future_subscribe(wasi_handle future);
TYPES("[method]future-incoming-response.get") void wm_wasi_future_get(wasi_handle future, wasi_arrival *arrival);
TYPES("[resource-drop]future-incoming-response") void wm_wasi_future_drop(wasi_handle future);

TYPES("[method]incoming-response.status") uint16_t wm_wasi_response_status(wasi_handle response);
TYPES("[method]incoming-response.headers") wasi_handle wm_wasi_response_headers(wasi_handle response);
TYPES("[method]incoming-response.consume") void wm_wasi_response_body(wasi_handle response, wasi_result *body);
TYPES("[resource-drop]incoming-response") void wm_wasi_response_drop(wasi_handle response);

TYPES("[method]incoming-body.stream") void wm_wasi_incoming_stream(wasi_handle body, wasi_result *stream);
TYPES("[resource-drop]incoming-body") void wm_wasi_incoming_drop(wasi_handle body);

#endif
