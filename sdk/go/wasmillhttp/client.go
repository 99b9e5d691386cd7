// Package wasmillhttp sends HTTP requests to the origins in the subscription's allow.http.
//
//	response, err := wasmillhttp.PostJSON(ctx, "https://api.example.com/orders", order)
//	if err != nil {
//		return nil, err
//	}
//	return nil, wasmillhttp.CheckStatus(response)
//
// Each error is a [wasmill.Failure] with a fitting outcome, so a handler can return it as it is. It names the
// origin and no more of the URL, whose other parts may be secret.
package wasmillhttp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"wasmill"
)

// Do sends a request and reads the whole response, whatever its status. It follows no redirect.
// The response's body is in memory, so reading it cannot fail and closing it is optional.
//
// The request's context can end the wait. Other goroutines run meanwhile, and may send requests too.
func Do(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	prepared, err := prepare(request)
	if err != nil {
		return nil, err
	}
	ctx := request.Context()
	if ctx.Err() != nil {
		return nil, failureOf(prepared.origin(), ctx.Err())
	}
	answer, err := exchange(ctx, prepared)
	if err != nil {
		return nil, failureOf(prepared.origin(), err)
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", answer.status, http.StatusText(answer.status)),
		StatusCode:    answer.status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        answer.header,
		Body:          io.NopCloser(bytes.NewReader(answer.body)),
		ContentLength: answer.contentLength(prepared.method),
		Request:       request,
	}, nil
}

// Get sends a GET with [Do].
func Get(ctx context.Context, url string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, errURL
	}
	return Do(request)
}

// Post sends a POST with [Do].
func Post(ctx context.Context, url, contentType string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return nil, errURL
	}
	request.Header.Set("Content-Type", contentType)
	return Do(request)
}

// PostJSON posts a value, written as by [wasmill.Output.WithJSON].
func PostJSON(ctx context.Context, url string, value any) (*http.Response, error) {
	written, err := wasmill.Output{}.WithJSON(value)
	if err != nil {
		return nil, err
	}
	return Post(ctx, url, "application/json", bytes.NewReader(written.Value))
}

// Transport is an [http.RoundTripper], for a library that takes an [http.Client]. Prefer [Do] where there is a
// choice: a Client doubles the size of a handler, follows redirects, and puts the whole URL in its errors.
type Transport struct{}

// RoundTrip calls [Do].
func (Transport) RoundTrip(request *http.Request) (*http.Response, error) { return Do(request) }

// incoming is a whole response.
type incoming struct {
	status int
	header http.Header
	body   []byte
}

func (i *incoming) contentLength(method string) int64 {
	if method != http.MethodHead {
		return int64(len(i.body))
	}
	length, err := strconv.ParseInt(i.header.Get("Content-Length"), 10, 64)
	if err != nil {
		return -1
	}
	return length
}
