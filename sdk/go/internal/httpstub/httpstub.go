//go:build !wasip1

// Package httpstub takes the place of the engine's HTTP client in native builds.
package httpstub

import (
	"net/http"
	"sync/atomic"
)

// Server answers a request. It returns nil for a connection that breaks.
type Server func(*http.Request) *http.Response

// Current is nil unless a test has set a stub.
var Current atomic.Pointer[Server]
