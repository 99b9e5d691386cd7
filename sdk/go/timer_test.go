package wasmill

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"
)

func registerForTest[S any](t *testing.T) {
	t.Cleanup(func() { registered, registeredTimer = nil, nil })
	Register(func(S, Message) ([]Output, error) { return nil, Reject("not a timer") })
}

// fire starts an instance, and returns its answer to the timer "due" of the key "k", which was set for 9.
func fire(t *testing.T, settings string) (answer []byte) {
	t.Helper()
	started, err := start(settings)
	if err != nil {
		t.Fatal(err)
	}
	pack := layout(1, int64(-1), int64(9), 0, 1, 1, 1, 3, 0, "t", "k", "due")
	instance := server{handler: started}
	instance.serveTimer(pack, false, func(_ uint32, given []byte) bool {
		answer = given
		return false
	})
	return answer
}

func TestATimerGoesToItsFunctionWithTheSettings(t *testing.T) {
	RegisterTimer(func(settings limits, timer Timer) ([]Output, error) {
		text := fmt.Sprintf("%s@%d %d", timer.Name, timer.At.UnixMilli(), settings.Limit)
		return []Output{timer.Output().WithText(text)}, nil
	})
	registerForTest[limits](t)
	want := layout(0, 1, int64(math.MinInt64), int32(math.MinInt32), none, 1, 7, 0, "k", "due@9 2")
	if got := fire(t, `{"limit":2}`); !bytes.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestATimerFunctionWithOtherSettingsIsRefused(t *testing.T) {
	registerForTest[NoSettings](t)
	RegisterTimer(func(limits, Timer) ([]Output, error) { return nil, nil })
	_, err := start("{}")
	if err == nil || !strings.Contains(err.Error(), "type wasmill.limits, and the handler of type wasmill.NoSettings") {
		t.Errorf("got %v", err)
	}
}

func TestATimerWithoutAFunctionSaysWhatToWrite(t *testing.T) {
	registerForTest[NoSettings](t)
	defer func() {
		if report := fmt.Sprint(recover()); !strings.Contains(report, "wasmill.RegisterTimer(onTimer)") {
			t.Error(report)
		}
		handling = nil
	}()
	fire(t, "{}")
}
