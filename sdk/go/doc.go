// SPDX-License-Identifier: MIT OR Apache-2.0

// Package wasmill is for writing wasmill handlers in Go.
//
// A handler is a main package that calls [Register] or [RegisterBatch] from an init function. Build it
// with `wasmill build`, or with:
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o handler.wasm .
//
// The package also builds natively, so `go test` can call a handler as a plain function.
package wasmill

// Version is the version of this SDK.
const Version = "0.1.0"
