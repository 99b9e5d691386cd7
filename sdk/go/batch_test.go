package wasmill

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

func batchServer(t *testing.T, handle batchFunc) *server {
	t.Helper()
	registered = nil
	t.Cleanup(func() { registered, takesBatches = nil, false })
	RegisterBatch(func(_ NoSettings, messages []Message) ([]Result, error) { return handle(messages) })
	started, err := start("{}")
	if err != nil {
		t.Fatal(err)
	}
	return &server{handler: started}
}

// finished returns each index that finish was given, followed by its answer.
func finished(serve func([]byte, bool, func(uint32, []byte) bool), pack []byte, goesOn bool) (calls []byte) {
	serve(pack, false, func(index uint32, answer []byte) bool {
		calls = append(calls, layout(index, answer)...)
		return goesOn
	})
	return calls
}

func TestABatchHasAllMessagesOfItsPack(t *testing.T) {
	want := served(t, &server{}, threeMessages(), false, 2)
	var got []Message
	s := batchServer(t, func(messages []Message) ([]Result, error) {
		got = messages
		return nil, nil
	})
	pack := threeMessages()
	finished(s.serveBatch, pack, true)
	clear(pack)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestABatchIsAnsweredForEachOrForAllWhateverFinishReturns(t *testing.T) {
	outputs := []Output{{Value: []byte("v")}}
	each := []Result{{Outputs: outputs}, {Outputs: outputs, Err: Reject("no")}, {}}
	for _, test := range []struct {
		results []Result
		err     error
		want    []byte
	}{
		{each, nil, layout(0, appendAnswer(nil, outputs, nil), 1, 2, none, 2, "no", 2, 0, 0)},
		{nil, nil, layout(none, 0, 0)},
		{each[:1], Unavailable("down").After(time.Second), layout(none, 3, 1000, 4, "down")},
	} {
		s := batchServer(t, func([]Message) ([]Result, error) { return test.results, test.err })
		if got := finished(s.serveBatch, threeMessages(), false); !bytes.Equal(got, test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestWithoutBatchesEachMessageIsABatchOfOne(t *testing.T) {
	outputs := []Output{{Value: []byte("v")}}
	s := batchServer(t, func(messages []Message) ([]Result, error) {
		switch messages[0].Offset {
		case 7:
			return []Result{{Outputs: outputs}}, nil
		case 8:
			return nil, Retry("all of %d", len(messages))
		}
		return []Result{{Err: Reject("no")}}, nil
	})
	want := layout(0, appendAnswer(nil, outputs, nil), 1, 1, none, 8, "all of 1", 2, 2, none, 2, "no")
	if got := finished(s.serve, threeMessages(), true); !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func expectPanic(t *testing.T, want string, run func()) {
	t.Helper()
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}()
	run()
}

func TestTheWrongNumberOfResultsIsAPanic(t *testing.T) {
	for _, count := range []int{0, 2, 4} {
		s := batchServer(t, func([]Message) ([]Result, error) { return make([]Result, count), nil })
		expectPanic(t, fmt.Sprint(count, " results for 3 messages"), func() { finished(s.serveBatch, threeMessages(), true) })
		expectPanic(t, fmt.Sprint(count, " results for 1 messages"), func() { finished(s.serve, threeMessages(), true) })
	}
}

func TestAProgramHasOneHandlerOfEitherKind(t *testing.T) {
	batchServer(t, nil)
	expectPanic(t, "twice", func() { Register(func(NoSettings, Message) ([]Output, error) { return nil, nil }) })
}

func TestNothingLargeIsKeptAfterABatch(t *testing.T) {
	s := batchServer(t, func(messages []Message) ([]Result, error) {
		return []Result{{Outputs: []Output{{Value: make([]byte, 1<<20)}}}, {}, {}}, nil
	})
	finished(s.serveBatch, threeMessages(), true)
	if cap(s.answer) > maxKeptAnswer || s.reader.bytes != nil {
		t.Errorf("kept an answer of %d bytes and a pack of %d", cap(s.answer), len(s.reader.bytes))
	}
}

func TestLongIDsSurviveInAnOutputThatGathersABatch(t *testing.T) {
	batchServer(t, nil)
	var gathered []map[string]any
	for _, value := range []string{`{"id":9007199254740993,"n":1.50}`, `{"id":9007199254740992,"n":2}`} {
		var fields map[string]any
		if err := (Message{Value: []byte(value)}).JSON(&fields); err != nil {
			t.Fatal(err)
		}
		fields["n"] = 2 * fields["n"].(float64)
		gathered = append(gathered, fields)
	}
	output, err := Output{}.WithJSON(gathered)
	if string(output.Value) != `[{"id":9007199254740993,"n":3},{"id":9007199254740992,"n":4}]` {
		t.Errorf("got %s, %v", output.Value, err)
	}
	expectChanged(t, `{"id":9007199254740993,"n":1.50}`, `{"id":9007199254740993,"n":1.50}`, func(in map[string]float64) any { return in })
}
