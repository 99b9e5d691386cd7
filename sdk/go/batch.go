package wasmill

import "fmt"

// Result is the outcome of one message of a batch. The zero value is done, with no outputs.
type Result struct {
	// Outputs are dropped if there is an error.
	Outputs []Output
	// Err decides the outcome: see [Failure].
	Err error
}

type batchFunc func([]Message) ([]Result, error)

// takesBatches is set if the program's handler is a batch handler.
var takesBatches bool

// RegisterBatch is [Register] for a handler that runs under [batch]. It gets one message or more, of one
// partition, in order. Without [batch] it gets one message at a time. It returns one of these:
//
//   - An error, which is the outcome of all messages. Results that come with it are dropped.
//   - nil and no error: all messages are done, with no outputs.
//   - One [Result] for each message, in order. A slice of any other length is a fault.
//
//go:noinline
func RegisterBatch[S any](handle func(settings S, messages []Message) ([]Result, error)) {
	register(func(text string) (handler, error) {
		settings, err := ParseSettings[S](text)
		if err != nil {
			return handler{}, err
		}
		batch := batchFunc(func(messages []Message) ([]Result, error) { return handle(settings, messages) })
		return handler{settings: &settings, handle: batch.callWithOne, handleBatch: batch}, nil
	})
	takesBatches = true
}

// call returns a result for each message, or else nil and the outcome of all.
func (f batchFunc) call(messages []Message) ([]Result, error) {
	// No one message is being handled, and a batch of one must not differ from a larger one.
	handling = nil
	results, err := f(messages)
	if err != nil {
		return nil, err
	}
	if results != nil && len(results) != len(messages) {
		panic(fmt.Sprintf("the batch handler returned %d results for %d messages", len(results), len(messages)))
	}
	return results, nil
}

func (f batchFunc) callWithOne(message Message) ([]Output, error) {
	results, err := f.call([]Message{message})
	if results == nil {
		return nil, err
	}
	return results[0].Outputs, results[0].Err
}
