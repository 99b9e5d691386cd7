// SPDX-License-Identifier: MIT OR Apache-2.0

// Package wasmill is for writing wasmill handlers in Go.
//
// A handler is a main package that calls [Register] or [RegisterBatch] from an init function. Build it
// with `wasmill build`, or with:
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o handler.wasm .
//
// The package also builds natively, so `go test` can call a handler as a plain function.
//
// Goroutines share one thread, and run only during a call. A panic in one that the handler started gets
// Go's own report, whose start is cut off if it is longer than 2 KiB.
//
// The heap grows to about twice the live data, and a message is held twice while it is copied in. Leave
// room for that in limits.memory.
//
// In a reason, a log line, a topic or a header key, bytes that are not UTF-8 become U+FFFD.
package wasmill

// Version is the version of this SDK.
const Version = "0.1.0"
