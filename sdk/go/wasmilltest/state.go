//go:build !wasip1

package wasmilltest

import (
	"testing"
	"time"

	"wasmill"
	"wasmill/internal/host"
)

// State is stores, timers and tables in memory. Any name is a store or a table, and nothing expires.
// One clock stands for both, and starts at the Unix epoch.
type State struct {
	memory *host.Memory
}

// StubState gives the handler empty state until the test ends. Stores and timers are kept by key, so they
// need [Handle] or [AdvanceTo]. Tables and clocks work in any call, such as one of [HandleBatch].
//
// It sees the whole process, so the test must not be parallel.
func StubState(t testing.TB) *State {
	state := &State{memory: host.NewMemory()}
	previous := host.CurrentMemory.Swap(state.memory)
	t.Cleanup(func() { host.CurrentMemory.Store(previous) })
	return state
}

// FillTable sets a table's value for key. A nil value removes the key, as a tombstone does.
func (s *State) FillTable(table wasmill.Table, key, value []byte) {
	s.memory.FillTable(string(table), key, value)
}

// Handle calls a handler with the state of the message's key, and keeps its changes if it succeeds.
// The clock moves on to the message's timestamp, but only [AdvanceTo] fires timers.
func Handle[S any](
	state *State,
	handle func(settings S, message wasmill.Message) ([]wasmill.Output, error),
	settings S,
	message wasmill.Message,
) ([]wasmill.Output, error) {
	state.memory.MoveClock(message.Timestamp.UnixMilli())
	return state.call(message.Key, func() ([]wasmill.Output, error) { return handle(settings, message) })
}

// AdvanceTo moves the clock on, fires the timers that are due by then, the earliest first, and returns their
// outputs. It stops at a timer that fails, which stays set, and returns its error with the outputs so far.
func AdvanceTo[S any](
	state *State,
	onTimer func(settings S, timer wasmill.Timer) ([]wasmill.Output, error),
	settings S,
	to time.Time,
) ([]wasmill.Output, error) {
	state.memory.MoveClock(to.UnixMilli())
	var all []wasmill.Output
	for due := state.memory.NextDue(); due != nil; due = state.memory.NextDue() {
		timer := wasmill.Timer{Name: due.Name, Key: []byte(due.Key), At: time.UnixMilli(due.At).UTC()}
		outputs, err := state.call(timer.Key, func() ([]wasmill.Output, error) {
			wasmill.CancelTimer(timer.Name)
			return onTimer(settings, timer)
		})
		if err != nil {
			return all, err
		}
		all = append(all, outputs...)
	}
	return all, nil
}

func (s *State) call(key []byte, function func() ([]wasmill.Output, error)) (outputs []wasmill.Output, err error) {
	err = s.memory.UnderKey(key, func() error {
		outputs, err = function()
		return err
	})
	if err != nil {
		return nil, err
	}
	return outputs, nil
}
