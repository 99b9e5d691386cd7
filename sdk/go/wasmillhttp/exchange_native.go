//go:build !wasip1

package wasmillhttp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"wasmill/internal/httpstub"
)

// exchange gives the request to a test's stub.
func exchange(ctx context.Context, o *outgoing) (*incoming, error) {
	server := httpstub.Current.Load()
	if server == nil {
		return nil, errors.New("there is no engine; in a test, call wasmilltest.StubHTTP")
	}
	request, err := http.NewRequestWithContext(ctx, o.method, o.origin()+o.path, bytes.NewReader(o.body))
	if err != nil {
		return nil, errURL
	}
	request.Header, request.RequestURI = o.header, o.path
	response := (*server)(request)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if response == nil {
		return nil, connectionTerminated
	}
	body, err := io.ReadAll(response.Body)
	return &incoming{status: response.StatusCode, header: response.Header, body: body}, err
}
