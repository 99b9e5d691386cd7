package wasmillhttp

// The functions of sdk/wit/wasi/http.wit that a client needs, flattened as the canonical ABI says. A string
// also stands for a list<u8>, an option or a variant is a tag and then its payload, and a result that does
// not fit in one number is written to a returnArea.

import (
	"encoding/binary"
	"structs"
	"unsafe"

	"wasmill/internal/abi"
)

// handle names a resource.
type handle uint32

// returnArea has room for the largest result, that of futureGet. A tag is one byte, and is 0 for ok or none.
// A payload starts at 4, or at 8 if it may hold a u64, as an error-code may.
type returnArea struct {
	_     structs.HostLayout
	_     uint64 // For its alignment.
	bytes [56]byte
}

func (r *returnArea) address() unsafe.Pointer { return unsafe.Pointer(&r.bytes) }

func (r *returnArea) isError(at int) bool { return r.bytes[at] != 0 }

func (r *returnArea) word(at int) uint32 { return binary.LittleEndian.Uint32(r.bytes[at:]) }

func (r *returnArea) handle(at int) handle { return handle(r.word(at)) }

func (r *returnArea) code(at int) errorCode { return errorCode(r.bytes[at]) }

// shared is never on a stack, which could move while the engine calls back to allocate.
var shared returnArea

// call runs an import that writes its result to an address. Lists in the result are gone when it returns.
func call(imported func(result unsafe.Pointer)) (result returnArea) {
	abi.Receive(func() {
		imported(shared.address())
		result = shared
	})
	return result
}

// fieldEntry is a tuple<field-key, field-value>.
type fieldEntry struct {
	_                                    structs.HostLayout
	name, nameLength, value, valueLength uint32
}

// Tags of variants.
const (
	methodOther         = 9
	schemeHTTP          = 0
	schemeHTTPS         = 1
	lastOperationFailed = 0
)

//go:wasmimport wasi:http/types@0.2.0 [constructor]fields
func newFields() handle

//go:wasmimport wasi:http/types@0.2.0 [method]fields.append
func fieldsAppend(fields handle, name, value string, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.0 [method]fields.entries
func fieldsEntries(fields handle, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]fields
func dropFields(fields handle)

//go:wasmimport wasi:http/types@0.2.0 [constructor]outgoing-request
func newRequest(fields handle) handle

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-method
func requestSetMethod(request handle, tag uint32, other string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-scheme
func requestSetScheme(request handle, some bool, tag uint32, other string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-authority
func requestSetAuthority(request handle, some bool, authority string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-path-with-query
func requestSetPath(request handle, some bool, path string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.body
func requestBody(request handle, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]outgoing-request
func dropRequest(request handle)

//go:wasmimport wasi:http/types@0.2.0 [constructor]request-options
func newOptions() handle

//go:wasmimport wasi:http/types@0.2.0 [method]request-options.set-connect-timeout
func optionsSetConnectTimeout(options handle, some bool, nanoseconds uint64) (failed bool)

//go:wasmimport wasi:http/outgoing-handler@0.2.0 handle
func startRequest(request handle, hasOptions bool, options handle, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-body.write
func outgoingBodyWrite(body handle, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.0 [static]outgoing-body.finish
func outgoingBodyFinish(body handle, hasTrailers bool, trailers handle, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]outgoing-body
func dropOutgoingBody(body handle)

//go:wasmimport wasi:http/types@0.2.0 [method]future-incoming-response.subscribe
func futureSubscribe(future handle) handle

//go:wasmimport wasi:http/types@0.2.0 [method]future-incoming-response.get
func futureGet(future handle, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]future-incoming-response
func dropFuture(future handle)

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-response.status
func responseStatus(response handle) uint32

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-response.headers
func responseHeaders(response handle) handle

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-response.consume
func responseConsume(response handle, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]incoming-response
func dropResponse(response handle)

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-body.stream
func incomingBodyStream(body handle, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]incoming-body
func dropIncomingBody(body handle)

//go:wasmimport wasi:http/types@0.2.0 http-error-code
func httpErrorCode(cause handle, result unsafe.Pointer)

//go:wasmimport wasi:io/streams@0.2.0 [method]output-stream.check-write
func outputCheckWrite(stream handle, result unsafe.Pointer)

//go:wasmimport wasi:io/streams@0.2.0 [method]output-stream.write
func outputWrite(stream handle, bytes *byte, length uint32, result unsafe.Pointer)

//go:wasmimport wasi:io/streams@0.2.0 [method]output-stream.subscribe
func outputSubscribe(stream handle) handle

//go:wasmimport wasi:io/streams@0.2.0 [resource-drop]output-stream
func dropOutput(stream handle)

//go:wasmimport wasi:io/streams@0.2.0 [method]input-stream.blocking-read
func inputBlockingRead(stream handle, length uint64, result unsafe.Pointer)

//go:wasmimport wasi:io/streams@0.2.0 [method]input-stream.subscribe
func inputSubscribe(stream handle) handle

//go:wasmimport wasi:io/streams@0.2.0 [resource-drop]input-stream
func dropInput(stream handle)

//go:wasmimport wasi:io/error@0.2.0 [resource-drop]error
func dropError(cause handle)

//go:wasmimport wasi:io/poll@0.2.0 [method]pollable.ready
func pollableReady(pollable handle) bool

//go:wasmimport wasi:io/poll@0.2.0 [method]pollable.block
func pollableBlock(pollable handle)

//go:wasmimport wasi:io/poll@0.2.0 poll
func poll(pollables *handle, count uint32, result unsafe.Pointer)

//go:wasmimport wasi:io/poll@0.2.0 [resource-drop]pollable
func dropPollable(pollable handle)

//go:wasmimport wasi:clocks/monotonic-clock@0.2.0 subscribe-duration
func subscribeDuration(nanoseconds uint64) handle
