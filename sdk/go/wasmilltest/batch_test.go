//go:build !wasip1

package wasmilltest

import (
	"fmt"
	"io"
	"reflect"
	"testing"

	"wasmill"
)

// answer is both the settings of a batch function, and what it returns.
type answer struct {
	results []wasmill.Result
	err     error
}

func handleTwo(t testing.TB, given answer) []wasmill.Result {
	handle := func(a answer, _ []wasmill.Message) ([]wasmill.Result, error) { return a.results, a.err }
	return HandleBatch(t, handle, given, wasmill.Message{}, wasmill.Message{})
}

func TestEachMessageOfABatchGetsAResult(t *testing.T) {
	outputs := []wasmill.Output{{}}
	each := []wasmill.Result{{Outputs: outputs}, {Outputs: outputs, Err: io.EOF}}
	for _, test := range []struct {
		given answer
		want  []wasmill.Result
	}{
		{answer{}, []wasmill.Result{{}, {}}},
		{answer{each, io.EOF}, []wasmill.Result{{Err: io.EOF}, {Err: io.EOF}}},
		{answer{each, nil}, []wasmill.Result{{Outputs: outputs}, {Err: io.EOF}}},
	} {
		if got := handleTwo(t, test.given); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%v gave %v", test.given, got)
		}
	}
}

type fatalRecorder struct {
	testing.TB
	text string
}

func (r *fatalRecorder) Fatalf(format string, args ...any) { r.text = fmt.Sprintf(format, args...) }

func TestTheWrongNumberOfResultsEndsTheTest(t *testing.T) {
	recorder := &fatalRecorder{TB: t}
	handleTwo(recorder, answer{results: []wasmill.Result{}})
	if recorder.text != "the batch handler returned 0 results for 2 messages" {
		t.Errorf("got %q", recorder.text)
	}
}
