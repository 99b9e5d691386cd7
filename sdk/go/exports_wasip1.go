package wasmill

import (
	"time"
	"unsafe"
)

var (
	handler handleFunc

	// An export returns the address of one of these.
	listAnswer    wireResult[wireList]
	failureAnswer wireResult[wireFailure]
)

//lint:ignore U1000 The engine calls it.
//go:wasmexport wasmill:plugin/handler@1.0.0#init
func exportInit(address, length uint32) unsafe.Pointer {
	defer trapOnPanic()
	settings := liftString(wireList{address: address, length: length})
	releaseArguments()

	var err error
	if handler, err = start(settings); err != nil {
		listAnswer = wireResult[wireList]{failed: true, payload: lowerString(err.Error())}
	}
	return unsafe.Pointer(&listAnswer)
}

// The parameters are the fields of `message`, flattened.
//
//lint:ignore U1000 The engine calls it.
//go:wasmexport wasmill:plugin/handler@1.0.0#handle
func exportHandle(
	topic, topicLength uint32,
	partition int32,
	offset int64,
	hasTimestamp bool, timestamp int64,
	hasKey bool, key, keyLength uint32,
	hasValue bool, value, valueLength uint32,
	headers, headerCount uint32,
	attempt uint32,
) unsafe.Pointer {
	defer trapOnPanic()
	releaseAnswer()
	message := Message{
		Topic:     liftString(wireList{address: topic, length: topicLength}),
		Partition: partition,
		Offset:    offset,
		Key:       liftBytes(hasKey, wireList{address: key, length: keyLength}),
		Value:     liftBytes(hasValue, wireList{address: value, length: valueLength}),
		Headers:   liftHeaders(wireList{address: headers, length: headerCount}),
		Attempt:   int(attempt),
	}
	if hasTimestamp {
		message.Timestamp = time.UnixMilli(timestamp).UTC()
	}
	releaseArguments()

	handling = message.Value
	outputs, err := handler(message)
	if err != nil {
		failureAnswer = wireResult[wireFailure]{failed: true, payload: lowerFailure(err)}
		return unsafe.Pointer(&failureAnswer)
	}
	listAnswer = wireResult[wireList]{payload: lowerOutputs(outputs)}
	return unsafe.Pointer(&listAnswer)
}

func trapOnPanic() {
	if value := recover(); value != nil {
		Log(LevelError, "%s", panicReport(value))
		trap()
	}
}
