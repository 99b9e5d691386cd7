package host

// The linker leaves out the imports that a handler never reaches.

import (
	"structs"
	"unsafe"

	"wasmill/internal/abi"
)

// returned is an option<list<u8>> as the canonical ABI lays it out. It is never on a stack, which could move
// while the engine calls back to allocate.
var returned struct {
	_               structs.HostLayout
	isSome          bool
	address, length uint32
}

// receive runs an import that writes to returned, and gives a copy of the list, or nil if there is none.
func receive(imported func(result unsafe.Pointer)) (value []byte) {
	abi.Receive(func() {
		imported(unsafe.Pointer(&returned))
		if returned.isSome {
			list := abi.List[byte](returned.address, returned.length)
			// The compiler turns this pair into one allocation that is not zeroed first.
			copied := make([]byte, len(list))
			copy(copied, list)
			value = copied
		}
	})
	return value
}

//go:wasmimport wasmill:plugin/state@2.0.0 get
func get(store, name string, result unsafe.Pointer)

// Get returns a stored value, or nil if there is none.
func Get(store, name string) []byte {
	return receive(func(result unsafe.Pointer) { get(store, name, result) })
}

//go:wasmimport wasmill:plugin/state@2.0.0 put
func put(store, name string, value unsafe.Pointer, length uint32)

// Put stores a value.
func Put(store, name string, value []byte) {
	put(store, name, unsafe.Pointer(unsafe.SliceData(value)), uint32(len(value)))
}

// Delete removes a stored value.
//
//go:wasmimport wasmill:plugin/state@2.0.0 delete
func Delete(store, name string)

// SetTimer sets or moves a timer.
//
//go:wasmimport wasmill:plugin/state@2.0.0 set-timer
func SetTimer(name string, clock uint32, at int64)

// CancelTimer removes a timer.
//
//go:wasmimport wasmill:plugin/state@2.0.0 cancel-timer
func CancelTimer(name string)

// Now reads a clock, in milliseconds since the Unix epoch.
//
//go:wasmimport wasmill:plugin/state@2.0.0 now
func Now(clock uint32) int64

//go:wasmimport wasmill:plugin/state@2.0.0 lookup
func lookup(table string, key unsafe.Pointer, length uint32, result unsafe.Pointer)

// Lookup returns a table's value, or nil if there is none.
func Lookup(table string, key []byte) []byte {
	return receive(func(result unsafe.Pointer) {
		lookup(table, unsafe.Pointer(unsafe.SliceData(key)), uint32(len(key)), result)
	})
}
