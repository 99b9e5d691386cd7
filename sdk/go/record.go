package wasmill

import (
	"slices"
	"time"
	"unicode/utf8"
)

// Header is one header of a record. Keys may repeat, and order is kept.
type Header struct {
	Key string
	// Value is nil if absent, which differs from empty.
	Value []byte
}

// Message is one Kafka record. A nil key or value is absent, which differs from empty.
// Its slices belong to the handler, which may change or keep them.
type Message struct {
	Topic     string
	Partition int32
	Offset    int64
	// Timestamp is the zero time if the record has none.
	Timestamp time.Time
	Key       []byte
	// Value is nil for a tombstone.
	Value   []byte
	Headers []Header
	// Attempt is 1 on the first try, and again after a restart or a move to another node.
	Attempt int
}

// Output is a record to produce. The zero value is a tombstone without a key, for the subscription's output.
type Output struct {
	// Topic is empty for the subscription's output. Any other must be in allow.topics.
	Topic string
	// Partition is nil to choose from the key, as the Java client does.
	Partition *int32
	// Timestamp is the zero time for the message's own. Kafka keeps whole milliseconds.
	Timestamp time.Time
	Key       []byte
	Value     []byte
	Headers   []Header
}

// IsTombstone reports whether the message has no value.
func (m Message) IsTombstone() bool { return m.Value == nil }

// Text returns the value as a string. A tombstone, or a value that is not UTF-8, is rejected.
func (m Message) Text() (string, error) {
	if err := m.checkText(); err != nil {
		return "", err
	}
	return string(m.Value), nil
}

// JSON decodes the value into target, as [encoding/json.Unmarshal] does. A tombstone, or a value that does not
// fit, is rejected. In an `any` or a map[string]any, a number is a json.Number if it is too large for a
// float64, or if only its last digits tell it from another. In a batch handler, so is any long number
// that a float64 would round.
func (m Message) JSON(target any) error {
	if err := m.checkText(); err != nil {
		return err
	}
	if err := unmarshal(m.Value, target, m.Value); err != nil {
		return Reject("the value is not the expected JSON: %w", err)
	}
	return nil
}

func (m Message) checkText() error {
	if m.IsTombstone() {
		return Reject("the message is a tombstone, with no value")
	}
	if !utf8.Valid(m.Value) {
		return Reject("the value is not UTF-8")
	}
	return nil
}

// Header returns the value of the last header with this key, and whether there is one.
func (m Message) Header(key string) (value []byte, ok bool) {
	for _, header := range slices.Backward(m.Headers) {
		if header.Key == key {
			return header.Value, true
		}
	}
	return nil, false
}

// Output returns an output that shares the message's key, value and headers.
func (m Message) Output() Output {
	return Output{Key: m.Key, Value: m.Value, Headers: m.Headers}
}

// WithText returns a copy whose value is text.
func (o Output) WithText(text string) Output {
	o.Value = []byte(text)
	return o
}

// WithJSON returns a copy whose value is the JSON form of value, with no HTML escaping.
// In maps and slices, a float64 that came from the message is spelt as it was there. In a batch
// handler, that needs an output from [Message.Output].
// A [View] is written as it stands. A value that has no JSON form is rejected.
func (o Output) WithJSON(value any) (Output, error) {
	source := o.Value
	if source == nil {
		source = handling
	}
	text, err := marshal(value, origin{text: source})
	if err != nil {
		return Output{}, Reject("the value cannot be written as JSON: %w", err)
	}
	o.Value = text
	return o, nil
}

// WithHeader returns a copy with one more header, after those that are there.
func (o Output) WithHeader(key string, value []byte) Output {
	// Clipped, since other outputs may share the slice.
	o.Headers = append(slices.Clip(o.Headers), Header{key, value})
	return o
}
