package wasmillhttp

// One request over wasi:http. Each handle is dropped on every path, and before the one that it came from.
// An import that opens a body or a stream fails only the second time, so those results are not checked.

import (
	"bytes"
	"context"
	"net/http"
	"time"
	"unsafe"

	"wasmill"
	"wasmill/internal/abi"
)

func exchange(ctx context.Context, o *outgoing) (*incoming, error) {
	request, err := buildRequest(o)
	if err != nil {
		return nil, err
	}
	body := open(requestBody, request)
	options, hasOptions := optionsFor(ctx)
	started := call(func(result unsafe.Pointer) { startRequest(request, hasOptions, options, result) })
	if started.isError(0) {
		dropOutgoingBody(body)
		return nil, started.code(8)
	}
	future := started.handle(8)
	defer dropFuture(future)

	// A write fails only when the request has, and then the response says why.
	if len(o.body) == 0 || write(body, o.body) {
		call(func(result unsafe.Pointer) { outgoingBodyFinish(body, false, 0, result) })
	} else {
		dropOutgoingBody(body)
	}

	arrival := futureSubscribe(future)
	err = wait(ctx, arrival)
	dropPollable(arrival)
	if err != nil {
		return nil, err
	}
	// This is an option<result<result<incoming-response, error-code>>>, whose outer two hold once it has arrived.
	answer := call(func(result unsafe.Pointer) { futureGet(future, result) })
	if answer.isError(16) {
		return nil, answer.code(24)
	}
	response := answer.handle(24)
	defer dropResponse(response)
	received := &incoming{status: int(responseStatus(response)), header: readHeader(response)}
	received.body, err = readBody(ctx, response)
	return received, err
}

// open runs an import that returns a result<handle>.
func open(imported func(handle, unsafe.Pointer), parent handle) handle {
	opened := call(func(result unsafe.Pointer) { imported(parent, result) })
	return opened.handle(4)
}

func buildRequest(o *outgoing) (handle, error) {
	fields := newFields()
	for name, values := range o.header {
		for _, value := range values {
			if added := call(func(result unsafe.Pointer) { fieldsAppend(fields, name, value, result) }); added.isError(0) {
				dropFields(fields)
				return 0, wasmill.Reject("the header %s for %s is one that only the engine sets", name, o.origin())
			}
		}
	}
	scheme := uint32(schemeHTTP)
	if o.scheme == "https" {
		scheme = schemeHTTPS
	}
	request := newRequest(fields)
	if requestSetMethod(request, methodOther, o.method) || requestSetScheme(request, true, scheme, "") ||
		requestSetAuthority(request, true, o.authority) || requestSetPath(request, true, o.path) {
		dropRequest(request)
		return 0, errURL
	}
	return request, nil
}

// optionsFor has the engine give up connecting shortly before the deadline. An origin that cannot be reached
// then counts as unavailable, where the deadline itself would spend an attempt.
func optionsFor(ctx context.Context) (options handle, ok bool) {
	deadline, ok := ctx.Deadline()
	if ok {
		options = newOptions()
		optionsSetConnectTimeout(options, true, uint64(max(time.Until(deadline), 0)/10*9))
	}
	return options, ok
}

// write never waits for the network, since the engine takes the whole body before it connects.
func write(body handle, rest []byte) (ok bool) {
	stream := open(outgoingBodyWrite, body)
	defer dropOutput(stream)
	room := outputSubscribe(stream)
	defer dropPollable(room)
	for len(rest) > 0 {
		pollableBlock(room)
		allowed := call(func(result unsafe.Pointer) { outputCheckWrite(stream, result) })
		if allowed.isError(0) {
			dropStreamError(&allowed, 8)
			return false
		}
		length := min(allowed.word(8), uint32(len(rest)))
		written := call(func(result unsafe.Pointer) { outputWrite(stream, &rest[0], length, result) })
		if written.isError(0) {
			dropStreamError(&written, 4)
			return false
		}
		rest = rest[length:]
	}
	return true
}

func dropStreamError(result *returnArea, at int) {
	if result.bytes[at] == lastOperationFailed {
		dropError(result.handle(at + 4))
	}
}

func readHeader(response handle) http.Header {
	fields := responseHeaders(response)
	defer dropFields(fields)
	header := http.Header{}
	abi.Receive(func() {
		fieldsEntries(fields, shared.address())
		for _, entry := range abi.List[fieldEntry](shared.word(0), shared.word(4)) {
			header.Add(string(abi.List[byte](entry.name, entry.nameLength)), string(abi.List[byte](entry.value, entry.valueLength)))
		}
	})
	return header
}

// readBody may wait for the network, since the status and the headers can arrive first.
func readBody(ctx context.Context, response handle) ([]byte, error) {
	body := open(responseConsume, response)
	defer dropIncomingBody(body)
	stream := open(incomingBodyStream, body)
	defer dropInput(stream)
	arrival := inputSubscribe(stream)
	defer dropPollable(arrival)

	var whole bytes.Buffer
	var read returnArea
	for !read.isError(0) {
		if err := wait(ctx, arrival); err != nil {
			return nil, err
		}
		read = call(func(result unsafe.Pointer) {
			inputBlockingRead(stream, abi.ResultSpace, result)
			if !shared.isError(0) {
				whole.Write(abi.List[byte](shared.word(4), shared.word(8)))
			}
		})
	}
	if read.bytes[4] != lastOperationFailed {
		return whole.Bytes(), nil
	}
	cause := read.handle(8)
	defer dropError(cause)
	if known := call(func(result unsafe.Pointer) { httpErrorCode(cause, result) }); known.bytes[0] != 0 {
		return nil, known.code(8)
	}
	return nil, responseIncomplete
}
