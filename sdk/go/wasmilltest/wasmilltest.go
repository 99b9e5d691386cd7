//go:build !wasip1

// Package wasmilltest lets a handler's native tests read what it logs and counts, answer its HTTP requests,
// run a batch, and keep state in memory.
package wasmilltest

import (
	"slices"
	"sync"
	"testing"

	"wasmill"
	"wasmill/internal/host"
)

// Line is one call of [wasmill.Log].
type Line struct {
	Level wasmill.Level
	Text  string
}

// Recorder holds what was logged and counted since [Record].
type Recorder struct {
	mutex    sync.Mutex
	lines    []Line
	counters map[string]uint64
}

// Record records until the test ends. It sees the whole process, so the test must not be parallel.
func Record(t testing.TB) *Recorder {
	recorder := &Recorder{counters: map[string]uint64{}}
	previous := host.Current.Swap(&host.Sink{Log: recorder.log, Count: recorder.count})
	t.Cleanup(func() { host.Current.Store(previous) })
	return recorder
}

// Logs returns the lines logged so far.
func (r *Recorder) Logs() []Line {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clone(r.lines)
}

// Counter returns the sum of what was counted under this name.
func (r *Recorder) Counter(name string) uint64 {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.counters[name]
}

func (r *Recorder) log(level wasmill.Level, text string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.lines = append(r.lines, Line{level, text})
}

func (r *Recorder) count(name string, amount uint64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.counters[name] += amount
}
