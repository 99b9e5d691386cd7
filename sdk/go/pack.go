package wasmill

// The bytes of a packed call: messages in, and one answer out for each. docs/reference/contract.md gives the layout.

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
)

const (
	messageHeadSize = 40
	outputHeadSize  = 28
	headerHeadSize  = 8

	absent      = math.MaxUint32
	noTimestamp = math.MinInt64
	noPartition = math.MinInt32

	// The index of an answer for a whole batch.
	allMessages = math.MaxUint32

	answerDone = 0
	// A failure's code is this plus its Kind.
	answerFirstFailure = 1
)

var littleEndian = binary.LittleEndian

// packReader decodes the messages that the engine has sent. It is trusted, so a malformed pack is a panic.
// Each message gets copies of its bytes, since a handler may change or keep them.
type packReader struct {
	bytes []byte
	at    int
	left  uint32
	// owned is set if nothing else will use bytes.
	owned bool
	topic string
}

func (r *packReader) open(pack []byte, owned bool) {
	r.bytes, r.at, r.left, r.owned = pack, 4, littleEndian.Uint32(pack), owned
}

func (r *packReader) close() { r.bytes, r.left = nil, 0 }

// next overwrites message, and returns false after the last one.
func (r *packReader) next(message *Message) bool {
	if r.left == 0 {
		return false
	}
	r.left--
	head := (*[messageHeadSize]byte)(r.take(messageHeadSize))
	message.Offset = int64(littleEndian.Uint64(head[0:]))
	message.Timestamp = time.Time{}
	if millis := int64(littleEndian.Uint64(head[8:])); millis != noTimestamp {
		message.Timestamp = time.UnixMilli(millis).UTC()
	}
	message.Partition = int32(littleEndian.Uint32(head[16:]))
	message.Attempt = int(littleEndian.Uint32(head[20:]))
	if length := littleEndian.Uint32(head[24:]); length != absent {
		// Comparing allocates nothing, and the topic seldom changes.
		if topic := r.take(length); string(topic) != r.topic {
			r.topic = string(topic)
		}
	}
	message.Topic = r.topic
	message.Key = r.field(littleEndian.Uint32(head[28:]))
	message.Headers = r.headers(littleEndian.Uint32(head[36:]))
	message.Value = r.value(littleEndian.Uint32(head[32:]))
	return true
}

func (r *packReader) take(length uint32) []byte {
	start := r.at
	r.at += int(length)
	return r.bytes[start:r.at:r.at]
}

func (r *packReader) field(length uint32) []byte {
	if length == absent {
		return nil
	}
	source := r.take(length)
	// The compiler turns this pair into one allocation that is not zeroed first.
	field := make([]byte, len(source))
	copy(field, source)
	return field
}

func (r *packReader) headers(count uint32) []Header {
	if count == 0 {
		return nil
	}
	headers := make([]Header, count)
	for i := range headers {
		head := r.take(headerHeadSize)
		headers[i].Key = string(r.take(littleEndian.Uint32(head)))
		headers[i].Value = r.field(littleEndian.Uint32(head[4:]))
	}
	return headers
}

// value takes over a pack that is mostly this value, so that a large message is in memory only once.
func (r *packReader) value(length uint32) []byte {
	if r.owned && length != absent && int(length) > len(r.bytes)/2 {
		return r.take(length)
	}
	return r.field(length)
}

// appendAnswer appends what a handler returned. Outputs that come with an error are dropped.
func appendAnswer(answer []byte, outputs []Output, err error) []byte {
	if err != nil {
		return appendFailure(answer, err)
	}
	size := 8
	for i := range outputs {
		size += packedSize(&outputs[i])
	}
	answer = slices.Grow(answer, size)
	answer = littleEndian.AppendUint32(answer, answerDone)
	answer = littleEndian.AppendUint32(answer, uint32(len(outputs)))
	for i := range outputs {
		answer = appendOutput(answer, &outputs[i])
	}
	return answer
}

// packedSize is exact, unless a topic or a header's key is not UTF-8.
func packedSize(output *Output) int {
	size := outputHeadSize + len(output.Topic) + len(output.Key) + len(output.Value)
	for _, header := range output.Headers {
		size += headerHeadSize + len(header.Key) + len(header.Value)
	}
	return size
}

func appendOutput(answer []byte, output *Output) []byte {
	// The engine refuses any negative number here, so one that would read as absent is moved by one.
	timestamp, partition := int64(noTimestamp), int32(noPartition)
	if !output.Timestamp.IsZero() {
		timestamp = max(output.Timestamp.UnixMilli(), noTimestamp+1)
	}
	if output.Partition != nil {
		partition = max(*output.Partition, noPartition+1)
	}
	topic, topicLength := "", uint32(absent)
	if output.Topic != "" {
		topic = validUTF8(output.Topic)
		topicLength = uint32(len(topic))
	}
	answer = littleEndian.AppendUint64(answer, uint64(timestamp))
	answer = littleEndian.AppendUint32(answer, uint32(partition))
	answer = littleEndian.AppendUint32(answer, topicLength)
	answer = littleEndian.AppendUint32(answer, lengthOf(output.Key))
	answer = littleEndian.AppendUint32(answer, lengthOf(output.Value))
	answer = littleEndian.AppendUint32(answer, uint32(len(output.Headers)))
	answer = append(answer, topic...)
	answer = append(answer, output.Key...)
	for _, header := range output.Headers {
		key := validUTF8(header.Key)
		answer = littleEndian.AppendUint32(answer, uint32(len(key)))
		answer = littleEndian.AppendUint32(answer, lengthOf(header.Value))
		answer = append(answer, key...)
		answer = append(answer, header.Value...)
	}
	return append(answer, output.Value...)
}

func appendFailure(answer []byte, err error) []byte {
	failure, reason := failureOf(err), validUTF8(err.Error())
	wait := uint32(absent)
	if failure.hasWait {
		wait = min(failure.waitMillis(), absent-1)
	}
	answer = littleEndian.AppendUint32(answer, answerFirstFailure+uint32(failure.kind))
	answer = littleEndian.AppendUint32(answer, wait)
	answer = littleEndian.AppendUint32(answer, uint32(len(reason)))
	return append(answer, reason...)
}

func lengthOf(field []byte) uint32 {
	if field == nil {
		return absent
	}
	return uint32(len(field))
}
