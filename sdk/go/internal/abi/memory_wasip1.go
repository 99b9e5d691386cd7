package abi

// While the engine runs cabi_realloc, a call of any import traps, and Go's scheduler, collector and
// allocator all read the clock. So the usual path here only does arithmetic, and is nosplit because a
// stack check is also where a goroutine is preempted.

import (
	"sync"
	"unsafe"
)

const pageSize = 64 << 10

// ResultSpace is how many bytes an import can return without an allocation.
const ResultSpace = pageSize

// region hands out the addresses from next up to end. They are integers, so no write barrier runs.
type region struct {
	next, end uintptr
	// overflow keeps alive what did not fit.
	overflow [][]byte
}

var (
	// The preview 1 adapter takes one page for its stack and one for its state. The rest allows for alignment.
	adapterSpace [2*pageSize + 64]byte
	adapter      region

	// This holds a full pack, and leaves room for the heads of its messages.
	argumentSpace [2 * pageSize]byte
	arguments     region

	// Results lie apart from arguments, because a pack is still being read while a handler calls imports.
	resultSpace [ResultSpace]byte
	results     region
	resultsLock sync.Mutex

	inExport bool
)

func init() {
	arguments.reset(argumentSpace[:])
	results.reset(resultSpace[:])
}

// Enter starts an export, and returns its one argument. If owned, the caller may keep the bytes.
// Otherwise they last until [Leave].
func Enter(address, length uint32) (argument []byte, owned bool) {
	inExport = true
	argument, owned = List[byte](address, length), arguments.overflow != nil
	arguments.reset(argumentSpace[:])
	if owned {
		offerCollection()
	}
	return argument, owned
}

// Leave ends an export.
func Leave() { inExport = false }

// Receive runs a function that calls an import and copies the lists in its result, which are then released.
func Receive(callAndCopy func()) {
	// Copying allocates, and another goroutine may run meanwhile.
	resultsLock.Lock()
	defer resultsLock.Unlock()
	callAndCopy()
	results.reset(resultSpace[:])
}

// List returns the list at an address, without a copy.
//
//go:nosplit
func List[T any](address, length uint32) []T {
	if length == 0 {
		// The address may be just past a block, which the collector would take for a bad pointer.
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, address)), length)
}

//go:nosplit
func (r *region) reset(space []byte) {
	r.next = uintptr(unsafe.Pointer(unsafe.SliceData(space)))
	r.end = r.next + uintptr(len(space))
	if r.overflow != nil {
		r.overflow = nil
	}
}

// take returns 0 if there is no room.
//
//go:nosplit
func (r *region) take(align, size uintptr) uintptr {
	start := (r.next + align - 1) &^ (align - 1)
	if start+size > r.end {
		return 0
	}
	r.next = start + size
	return start
}

//go:noinline
func (r *region) takeFromHeap(align, size uintptr) uintptr {
	block := make([]byte, align+size)
	r.overflow = append(r.overflow, block)
	return (uintptr(unsafe.Pointer(unsafe.SliceData(block))) + align - 1) &^ (align - 1)
}

// offerCollection makes up for takeFromHeap, which cannot start a collection. Without it, a handler that
// drops large messages and allocates nothing itself would never free them. The runtime checks whether a
// collection is due on each allocation of over 32 KiB.
func offerCollection() { largeAllocation = make([]byte, 33<<10) }

//lint:ignore U1000 Storing the allocation keeps the compiler from removing it.
var largeAllocation []byte

// reallocForAdapter serves the adapter, which keeps what it gets for good. It is called within the first
// WASI call of the Go runtime's own start, when there is no heap and no variable has been initialised.
// wit-component prefers an export of this name to cabi_realloc. Its other way, growing the memory, would
// take pages that Go believes are its own.
//
//lint:ignore U1000 The engine calls it.
//go:wasmexport cabi_realloc_adapter
//go:nosplit
func reallocForAdapter(_, _, align, size uint32) uint32 {
	if adapter.end == 0 {
		adapter.reset(adapterSpace[:])
	}
	address := adapter.take(uintptr(align), uintptr(size))
	if address == 0 {
		Trap()
	}
	return uint32(address)
}

//lint:ignore U1000 The engine calls it.
//go:wasmexport cabi_realloc
//go:nosplit
func realloc(old, oldSize, align, size uint32) uint32 {
	from := &arguments
	if inExport {
		from = &results
	}
	address := from.take(uintptr(align), uintptr(size))
	if address == 0 {
		// A pinned goroutine is not preempted, and neither starts nor assists a collection. The allocator
		// may still time itself, so the adapter is told to repeat its last reading of the clock.
		procPin()
		pauseClock(true)
		address = from.takeFromHeap(uintptr(align), uintptr(size))
		pauseClock(false)
		procUnpin()
	}
	if oldSize != 0 {
		copy(List[byte](uint32(address), size), List[byte](old, oldSize))
	}
	return uint32(address)
}

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

// The runtime promises to keep these two linkable: see their comments in runtime/proc.go.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// Trap runs the `unreachable` instruction.
func Trap()
