package wasmill

import (
	"structs"
	"unsafe"

	"wasmill/internal/abi"
	"wasmill/internal/host"
)

var (
	instance server

	// initResult is a result<_, string> as the canonical ABI lays it out.
	initResult struct {
		_               structs.HostLayout
		failed          bool
		address, length uint32
	}
	// initError keeps that string alive, since the collector does not see an address as a pointer.
	initError string
)

//lint:ignore U1000 The engine calls it.
//go:wasmexport wasmill:plugin/handler@2.0.0#init
func exportInit(address, length uint32) unsafe.Pointer {
	defer leave()
	settings, _ := abi.Enter(address, length)

	var err error
	if instance.handler, err = start(string(settings)); err != nil {
		initError = validUTF8(err.Error())
		initResult.failed = true
		initResult.address = uint32(uintptr(unsafe.Pointer(unsafe.StringData(initError))))
		initResult.length = uint32(len(initError))
	}
	return unsafe.Pointer(&initResult)
}

//lint:ignore U1000 The engine calls it.
//go:wasmexport wasmill:plugin/handler@2.0.0#handle
func exportHandle(address, length uint32) {
	defer leave()
	pack, owned := abi.Enter(address, length)
	instance.serve(pack, owned, host.Finish)
}

//lint:ignore U1000 The engine calls it.
//go:wasmexport wasmill:plugin/batch-handler@2.0.0#takes-batches
func exportTakesBatches() bool { return takesBatches }

//lint:ignore U1000 The engine calls it.
//go:wasmexport wasmill:plugin/batch-handler@2.0.0#handle-batch
func exportHandleBatch(address, length uint32) {
	defer leave()
	pack, owned := abi.Enter(address, length)
	instance.serveBatch(pack, owned, host.Finish)
}

//lint:ignore U1000 The engine calls it.
//go:wasmexport wasmill:plugin/timer-handler@2.0.0#handle-timer
func exportHandleTimer(address, length uint32) {
	defer leave()
	pack, owned := abi.Enter(address, length)
	instance.serveTimer(pack, owned, host.Finish)
}

// leave ends an export, and turns a panic into a report and a trap.
func leave() {
	if value := recover(); value != nil {
		Log(LevelError, "%s", panicReport(value))
		abi.Trap()
	}
	abi.Leave()
}
