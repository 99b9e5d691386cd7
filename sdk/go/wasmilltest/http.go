//go:build !wasip1

package wasmilltest

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"wasmill/internal/httpstub"
)

// StubHTTP gives every request of package wasmillhttp to handler until the test ends. Nothing goes over a
// network. To break the connection, the handler panics with [http.ErrAbortHandler], as it would in a server.
//
// It sees the whole process, so the test must not be parallel.
func StubHTTP(t testing.TB, handler http.Handler) {
	server := httpstub.Server(func(request *http.Request) *http.Response {
		defer func() {
			if value := recover(); value != nil && value != http.ErrAbortHandler {
				panic(value)
			}
		}()
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, request)
		return recorder.Result()
	})
	previous := httpstub.Current.Swap(&server)
	t.Cleanup(func() { httpstub.Current.Store(previous) })
}
