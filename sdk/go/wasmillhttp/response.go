package wasmillhttp

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"wasmill"
)

// CheckStatus returns nil for a 2xx response, and a [wasmill.Failure] for any other.
//
// 401, 429, 502, 503 and 504 mean unavailable, and 408 and other 5xx mean retry, each with the wait in Retry-After.
// The rest, redirects included, are rejected. The reason leaves out the body, which may echo a secret.
func CheckStatus(response *http.Response) error {
	status, fail := response.StatusCode, wasmill.Reject
	switch {
	case status/100 == 2:
		return nil
	case status == 401 || status == 429 || 502 <= status && status <= 504:
		fail = wasmill.Unavailable
	case status == 408 || status/100 == 5:
		fail = wasmill.Retry
	}
	failure := fail("%s answered %d", originOf(response), status)
	if wait, ok := RetryAfter(response); ok {
		return failure.After(wait)
	}
	return failure
}

// RetryAfter returns the wait that the Retry-After header asks for, in seconds or as a date.
// It returns false if the header is absent or malformed.
func RetryAfter(response *http.Response) (wait time.Duration, ok bool) {
	text := strings.TrimSpace(response.Header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(text, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(math.MaxInt64/time.Second))) * time.Second, true
	}
	date, err := http.ParseTime(text)
	if err != nil {
		return 0, false
	}
	return max(time.Until(date), 0), true
}

// ReadJSON decodes the body into target, as [wasmill.Message.JSON] does. A body that does not parse or
// fit is no fault of the message, so the error means retry.
func ReadJSON(response *http.Response, target any) error {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil {
		err = wasmill.Message{Value: bytes.TrimPrefix(body, []byte("\uFEFF"))}.JSON(target)
	}
	if err != nil {
		return wasmill.Retry("the response from %s cannot be read: %w", originOf(response), err)
	}
	return nil
}

func originOf(response *http.Response) string {
	if response.Request == nil || response.Request.URL == nil {
		return "the server"
	}
	return response.Request.URL.Scheme + "://" + response.Request.URL.Host
}
