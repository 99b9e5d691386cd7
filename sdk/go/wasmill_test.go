package wasmill

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"time"
)

func TestAValueThatCanNeverBeReadIsRejected(t *testing.T) {
	for _, value := range [][]byte{nil, {}, {'"', 0xff, '"'}, []byte("{"), []byte("7")} {
		var text string
		if err := (Message{Value: value}).JSON(&text); err == nil || KindOf(err) != KindReject {
			t.Errorf("%q gave %v", value, err)
		}
	}
	if text, err := (Message{Value: []byte{}}).Text(); text != "" || err != nil {
		t.Errorf("an empty value gave %q, %v", text, err)
	}
}

func TestOutputsOfOneMessageDoNotShareNewHeaders(t *testing.T) {
	message := Message{Headers: append(make([]Header, 0, 4), Header{"h", []byte("1")}, Header{"h", nil})}
	if value, ok := message.Header("h"); value != nil || !ok {
		t.Errorf("the last header is %q, %v", value, ok)
	}
	first := message.Output().WithHeader("first", nil)
	message.Output().WithHeader("second", nil)
	if first.Headers[2].Key != "first" {
		t.Errorf("got %v", first.Headers)
	}
}

func TestValuesAreWrittenAsGiven(t *testing.T) {
	if output, err := (Output{}).WithJSON("<&>"); string(output.Value) != `"<&>"` || err != nil {
		t.Errorf("got %q, %v", output.Value, err)
	}
	if _, err := (Output{}).WithJSON(math.NaN()); err == nil || KindOf(err) != KindReject {
		t.Errorf("NaN gave %v", err)
	}
	if (Output{}).WithText("").Value == nil {
		t.Error("empty text became a tombstone")
	}
}

func TestTheOutermostFailureDecides(t *testing.T) {
	for err, want := range map[error]Kind{
		io.EOF:                                 KindRetry,
		fmt.Errorf("order: %w", Reject("no")):  KindReject,
		Unavailable("rates: %w", Reject("no")): KindUnavailable,
	} {
		if got := KindOf(err); got != want {
			t.Errorf("%q is %v, want %v", err, got, want)
		}
	}
	if !errors.Is(Retry("read: %w", io.EOF).After(time.Second), io.EOF) {
		t.Error("the cause was lost")
	}
}

func TestAWaitIsClamped(t *testing.T) {
	for wait, want := range map[time.Duration]uint32{-time.Second: 0, time.Second: 1000, math.MaxInt64: math.MaxUint32} {
		if got := Retry("later").After(wait).waitMillis(); got != want {
			t.Errorf("%v became %d ms", wait, got)
		}
	}
	if _, ok := Reject("never").After(time.Second).Wait(); ok {
		t.Error("a rejection has a wait")
	}
}

type limits struct{ Limit int }

func (l *limits) Validate() error {
	if l.Limit < 1 {
		return errors.New("limit is too low")
	}
	return nil
}

func TestSettingsAreCheckedAtTheStart(t *testing.T) {
	t.Cleanup(func() { registered = nil })
	if _, err := start("{}"); err == nil {
		t.Error("started with no handler")
	}
	Register(func(settings limits, _ Message) ([]Output, error) { return make([]Output, settings.Limit), nil })
	for text, want := range map[string]string{`{}`: "too low", `{"limt":1}`: "limt", `{"limit":"1"}`: "string"} {
		if _, err := start(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", text, err)
		}
	}
	if _, err := ParseSettings[*limits]("{}"); err == nil {
		t.Error("a pointer to settings was not validated")
	}
	started, err := start(`{"limit":2}`)
	if err != nil {
		t.Fatal(err)
	}
	if outputs, _ := started.handle(Message{}); len(outputs) != 2 {
		t.Errorf("got %v", outputs)
	}
}

func sink(depth int) {
	if depth == 0 {
		panic("broke" + strings.Repeat("é", 5000))
	}
	sink(depth - 1)
}

func TestAPanicReportFitsInWhatTheEngineShows(t *testing.T) {
	defer func() {
		report := panicReport(recover())
		if len(report) > 2048 || !strings.HasPrefix(report, "panic: broke") || !strings.Contains(report, "sink (wasmill_test.go:") {
			t.Error(report)
		}
	}()
	sink(100)
}
