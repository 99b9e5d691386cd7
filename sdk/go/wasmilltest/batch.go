//go:build !wasip1

package wasmilltest

import (
	"slices"
	"testing"

	"wasmill"
)

// HandleBatch calls a batch function, and returns what the engine would make of its answer: one result for each
// message, where a failure has no outputs. An outcome for all is in each. The wrong number of results ends the test.
func HandleBatch[S any](
	t testing.TB,
	handle func(settings S, messages []wasmill.Message) ([]wasmill.Result, error),
	settings S,
	messages ...wasmill.Message,
) []wasmill.Result {
	t.Helper()
	results, err := handle(settings, messages)
	if err != nil || results == nil {
		return slices.Repeat([]wasmill.Result{{Err: err}}, len(messages))
	}
	if len(results) != len(messages) {
		t.Fatalf("the batch handler returned %d results for %d messages", len(results), len(messages))
	}
	results = slices.Clone(results)
	for index := range results {
		if results[index].Err != nil {
			results[index].Outputs = nil
		}
	}
	return results
}
