//go:build !wasip1

package wasmilltest

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"wasmill"
)

const (
	store  = wasmill.Store("store")
	people = wasmill.Table("people")
)

// under runs a function as the handler of a message with this key.
func under(state *State, key string, function func() error) error {
	handle := func(wasmill.NoSettings, wasmill.Message) ([]wasmill.Output, error) { return nil, function() }
	_, err := Handle(state, handle, wasmill.NoSettings{}, wasmill.Message{Key: []byte(key)})
	return err
}

func succeed(state *State, key string, function func()) {
	under(state, key, func() error { function(); return nil })
}

func shown(value []byte, ok bool) string {
	if !ok {
		return "none"
	}
	return "some:" + string(value)
}

func stored(state *State, key, name string) (text string) {
	succeed(state, key, func() { text = shown(store.Get(name)) })
	return text
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func expectPanic(t *testing.T, want string, function func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
			t.Errorf("the panic is %q, want %q in it", got, want)
		}
	}()
	function()
}

func TestAValueBelongsToAKeyAndAStore(t *testing.T) {
	state := StubState(t)
	succeed(state, "k", func() {
		store.Put("n", []byte("one"))
		expect(t, shown(store.Get("n")), "some:one")
		expect(t, shown(wasmill.Store("other").Get("n")), "none")
	})
	expect(t, stored(state, "k", "n"), "some:one")
	expect(t, stored(state, "", "n"), "none")
	succeed(state, "k", func() { store.Delete("n") })
	expect(t, stored(state, "k", "n"), "none")
}

func TestAnEmptyValueIsKeptAndANilOneDeletes(t *testing.T) {
	state := StubState(t)
	succeed(state, "k", func() { store.Put("n", []byte{}) })
	expect(t, stored(state, "k", "n"), "some:")
	succeed(state, "k", func() { store.Put("n", nil) })
	expect(t, stored(state, "k", "n"), "none")
}

func TestBytesAreCopiedBothWays(t *testing.T) {
	state := StubState(t)
	succeed(state, "k", func() {
		given := []byte("one")
		store.Put("n", given)
		got, _ := store.Get("n")
		given[0], got[1] = 'x', 'x'
	})
	expect(t, stored(state, "k", "n"), "some:one")
}

func TestACallThatFailsChangesNothing(t *testing.T) {
	state := StubState(t)
	succeed(state, "k", func() { store.Put("n", []byte("one")) })
	change := func() {
		store.Put("n", []byte("two"))
		wasmill.WallClock.SetTimer("t", time.UnixMilli(1))
	}
	if err := under(state, "k", func() error { change(); return io.EOF }); err != io.EOF {
		t.Errorf("got %v", err)
	}
	expectPanic(t, "broke", func() { succeed(state, "k", func() { change(); panic("broke") }) })
	expect(t, stored(state, "k", "n"), "some:one")
	expect(t, fired(state, 1), "")
}

func TestJSONIsReadAndWritten(t *testing.T) {
	succeed(StubState(t), "k", func() {
		count := 7
		if ok, err := store.GetJSON("n", &count); ok || err != nil || count != 7 {
			t.Errorf("an absent value gave %v, %v, %d", ok, err, count)
		}
		store.PutJSON("n", 8)
		if err := store.PutJSON("n", math.NaN()); err == nil || wasmill.KindOf(err) != wasmill.KindReject {
			t.Errorf("NaN gave %v", err)
		}
		if ok, err := store.GetJSON("n", &count); !ok || err != nil || count != 8 {
			t.Errorf("got %v, %v, %d", ok, err, count)
		}
		for _, value := range []string{"", "7", "\"\xff\""} {
			store.Put("n", []byte(value))
			if _, err := store.GetJSON("n", new(string)); err == nil || wasmill.KindOf(err) != wasmill.KindReject {
				t.Errorf("%q gave %v", value, err)
			}
		}
	})
}

func TestALongNumberSurvivesAChangeToItsValue(t *testing.T) {
	succeed(StubState(t), "k", func() {
		store.Put("n", []byte(`{"count":1,"id":9007199254740993}`))
		var order map[string]any
		store.GetJSON("n", &order)
		order["count"] = order["count"].(float64) + 1
		store.PutJSON("n", order)
		expect(t, shown(store.Get("n")), `some:{"count":2,"id":9007199254740993}`)
	})
}

func TestATableNeedsNoMessageKey(t *testing.T) {
	state := StubState(t)
	state.FillTable(people, []byte("ada"), []byte(`"Lovelace"`))
	state.FillTable(people, []byte{}, []byte{})
	var name string
	if ok, err := people.GetJSON([]byte("ada"), &name); !ok || err != nil || name != "Lovelace" {
		t.Errorf("got %v, %v, %q", ok, err, name)
	}
	expect(t, shown(people.Get([]byte{})), "some:")
	expect(t, shown(people.Get(nil)), "none")
	state.FillTable(people, []byte("ada"), nil)
	expect(t, shown(people.Get([]byte("ada"))), "none")
}

func onTimer(_ wasmill.NoSettings, timer wasmill.Timer) ([]wasmill.Output, error) {
	store.Put("last", []byte(timer.Name))
	switch {
	case timer.Name == "bad":
		return []wasmill.Output{timer.Output()}, io.EOF
	case timer.Name == "again":
		wasmill.MessageClock.SetTimer("again", timer.At.Add(10*time.Millisecond))
	}
	return []wasmill.Output{timer.Output().WithText(fmt.Sprintf("%s@%d", timer.Name, timer.At.UnixMilli()))}, nil
}

// fired lists the timers that are due by a time, and then any error.
func fired(state *State, millis int64) string {
	outputs, err := AdvanceTo(state, onTimer, wasmill.NoSettings{}, time.UnixMilli(millis))
	var words []string
	for _, output := range outputs {
		words = append(words, fmt.Sprintf("%s/%s", output.Key, output.Value))
	}
	if err != nil {
		words = append(words, err.Error())
	}
	return strings.Join(words, " ")
}

func TestTimersFireOnceAndInOrder(t *testing.T) {
	state := StubState(t)
	succeed(state, "k", func() {
		wasmill.WallClock.SetTimer("moved", time.UnixMilli(1))
		wasmill.MessageClock.SetTimer("moved", time.UnixMilli(30))
		wasmill.WallClock.SetTimer("early", time.UnixMilli(10))
		wasmill.WallClock.SetTimer("off", time.UnixMilli(10))
		wasmill.CancelTimer("off")
	})
	succeed(state, "j", func() { wasmill.WallClock.SetTimer("again", time.UnixMilli(20)) })
	expect(t, fired(state, 9), "")
	expect(t, fired(state, 30), "k/early@10 j/again@20 j/again@30 k/moved@30")
	expect(t, fired(state, 30), "")
	expect(t, stored(state, "k", "last"), "some:moved")
}

func TestATimerThatFailsStaysSet(t *testing.T) {
	state := StubState(t)
	succeed(state, "k", func() {
		wasmill.WallClock.SetTimer("good", time.UnixMilli(1))
		wasmill.WallClock.SetTimer("bad", time.UnixMilli(2))
	})
	expect(t, fired(state, 2), "k/good@1 EOF")
	expect(t, fired(state, 2), "EOF")
	expect(t, stored(state, "k", "last"), "some:good")
}

func TestTheClockFollowsMessagesAndNeverGoesBack(t *testing.T) {
	state := StubState(t)
	var seen []int64
	handle := func(wasmill.NoSettings, wasmill.Message) ([]wasmill.Output, error) {
		seen = append(seen, wasmill.MessageClock.Now().UnixMilli())
		return nil, nil
	}
	for _, timestamp := range []time.Time{{}, time.UnixMilli(5), time.UnixMilli(3), {}} {
		Handle(state, handle, wasmill.NoSettings{}, wasmill.Message{Timestamp: timestamp})
	}
	if !slices.Equal(seen, []int64{0, 5, 5, 5}) {
		t.Errorf("got %v", seen)
	}
}

func TestAMisuseSaysWhatIsWrong(t *testing.T) {
	expectPanic(t, "wasmilltest.StubState", func() { wasmill.WallClock.Now() })
	state := StubState(t)
	expectPanic(t, "not UTF-8", func() { stored(state, "k", "\xff") })
	expectPanic(t, "kept by key", func() { store.Get("n") })
}
