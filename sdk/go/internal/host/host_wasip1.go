package host

import (
	"log/slog"
	"unsafe"
)

//go:wasmimport wasmill:plugin/host@2.0.0 log
func log(level uint32, text string)

// Count adds to one of the engine's counters.
//
//go:wasmimport wasmill:plugin/host@2.0.0 count
func Count(name string, amount uint64)

// Log writes to the engine's log.
func Log(level slog.Level, text string) {
	// The levels of slog are 4 apart, and those of plugin.wit count up from 0 in the same order.
	level = min(max(level, slog.LevelDebug), slog.LevelError)
	log(uint32(level-slog.LevelDebug)/4, text)
}

//go:wasmimport wasmill:plugin/host@2.0.0 finish
func finish(index uint32, answer unsafe.Pointer, length uint32) bool

// Finish hands over the answer to one message of a pack, and reports whether to go on with the next.
func Finish(index uint32, answer []byte) bool {
	return finish(index, unsafe.Pointer(unsafe.SliceData(answer)), uint32(len(answer)))
}
