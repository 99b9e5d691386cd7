//go:build !wasip1

package host

import (
	"bytes"
	"cmp"
	"maps"
	"sync"
	"sync/atomic"
)

// Memory takes the place of the engine's stores, timers and tables. One clock stands for both, and nothing expires.
type Memory struct {
	mutex  sync.Mutex
	keys   map[string]keyState
	tables map[place][]byte
	// present is the state of the call under way, as the call has changed it. It is nil if there is no key.
	present *keyState
	now     int64
}

// place is a store and a name, or a table and a key.
type place struct{ within, name string }

type keyState struct {
	values map[place][]byte
	timers map[string]int64
}

// DueTimer is a timer whose time has come.
type DueTimer struct {
	Key, Name string
	At        int64
}

// CurrentMemory is nil unless a test has set one.
var CurrentMemory atomic.Pointer[Memory]

// NewMemory returns a Memory that is empty, and whose clock is at 0.
func NewMemory() *Memory {
	return &Memory{keys: map[string]keyState{}, tables: map[place][]byte{}}
}

// FillTable sets a table's value for key. A nil value removes it.
func (m *Memory) FillTable(table string, key, value []byte) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.tables[place{table, string(key)}] = bytes.Clone(value)
}

// MoveClock moves the clock on, and never back.
func (m *Memory) MoveClock(to int64) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.now = max(m.now, to)
}

// NextDue returns the earliest timer that is due, or nil. Ties go by key and then by name.
func (m *Memory) NextDue() (next *DueTimer) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for key, state := range m.keys {
		for name, at := range state.timers {
			if at > m.now {
				continue
			}
			if next == nil || cmp.Or(cmp.Compare(at, next.At), cmp.Compare(key, next.Key), cmp.Compare(name, next.Name)) < 0 {
				next = &DueTimer{Key: key, Name: name, At: at}
			}
		}
	}
	return next
}

// UnderKey runs a call with the state of key, and keeps its changes unless it fails or panics.
func (m *Memory) UnderKey(key []byte, call func() error) error {
	if key == nil {
		return call()
	}
	// A copy, since the call may change the bytes of its message's key.
	owner := string(key)
	changed := keyState{values: map[place][]byte{}, timers: map[string]int64{}}
	m.locked(func() {
		maps.Copy(changed.values, m.keys[owner].values)
		maps.Copy(changed.timers, m.keys[owner].timers)
		m.present = &changed
	})
	defer m.locked(func() { m.present = nil })
	if err := call(); err != nil {
		return err
	}
	m.locked(func() { m.keys[owner] = changed })
	return nil
}

func (m *Memory) locked(access func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	access()
}

func withMemory(access func(*Memory)) {
	memory := CurrentMemory.Load()
	if memory == nil {
		panic("there is no engine; in a test, call wasmilltest.StubState")
	}
	memory.locked(func() { access(memory) })
}

func withPresent(access func(*keyState)) {
	withMemory(func(memory *Memory) {
		if memory.present == nil {
			panic("state is kept by key: use wasmilltest.Handle, with a message that has one")
		}
		access(memory.present)
	})
}

// Get returns a stored value, or nil if there is none.
func Get(store, name string) (value []byte) {
	withPresent(func(state *keyState) { value = bytes.Clone(state.values[place{store, name}]) })
	return value
}

// Put stores a value.
func Put(store, name string, value []byte) {
	withPresent(func(state *keyState) { state.values[place{store, name}] = bytes.Clone(value) })
}

// Delete removes a stored value.
func Delete(store, name string) {
	withPresent(func(state *keyState) { delete(state.values, place{store, name}) })
}

// SetTimer sets or moves a timer.
func SetTimer(name string, _ uint32, at int64) {
	withPresent(func(state *keyState) { state.timers[name] = at })
}

// CancelTimer removes a timer.
func CancelTimer(name string) {
	withPresent(func(state *keyState) { delete(state.timers, name) })
}

// Now reads the clock, in milliseconds since the Unix epoch.
func Now(_ uint32) (now int64) {
	withMemory(func(memory *Memory) { now = memory.now })
	return now
}

// Lookup returns a table's value, or nil if there is none.
func Lookup(table string, key []byte) (value []byte) {
	withMemory(func(memory *Memory) { value = bytes.Clone(memory.tables[place{table, string(key)}]) })
	return value
}
