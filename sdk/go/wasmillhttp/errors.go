package wasmillhttp

import (
	"errors"

	"wasmill"
)

// errorCode is a case of wasi:http's error-code, by its place there.
type errorCode uint8

const (
	connectionTerminated errorCode = 7
	responseIncomplete   errorCode = 25
	internalError        errorCode = 38
)

// errorCodes tells what each case means, and whether it shows the other end to be down.
var errorCodes = [...]struct {
	words  string
	isDown bool
}{
	{"looking up its name timed out", true},
	{"its name was not found", true},
	{"its name was not found", true},
	{"there is no route to it", true},
	{"its address is not allowed by `allow.networks`", false},
	{"there is no route to it", true},
	{"the connection was refused", true},
	connectionTerminated: {"the connection was closed", true},
	{"connecting timed out", true},
	{"the response timed out", false},
	{"sending timed out", false},
	{"too many requests are under way", false},
	{"the TLS handshake failed", true},
	{"its certificate is not trusted; a private CA certificate goes in `http.ca_file`", true},
	{"the TLS handshake failed", true},
	{"it was denied; the subscription's `allow.http` must list that origin, and `init` has no HTTP", false},
	{"it needs a length", false},
	{"its body is over `limits.http`", false},
	{"its method is not valid", false},
	{"its URL is not valid", false},
	{"its URL is too long", false},
	{"its headers are too large", false},
	{"a header is too large", false},
	{"its trailers are too large", false},
	{"a trailer is too large", false},
	responseIncomplete: {"the response was cut off", true},
	{"the response's headers are too large", false},
	{"a header of the response is too large", false},
	{"the response's body is over `limits.http`", false},
	{"the response's trailers are too large", false},
	{"a trailer of the response is too large", false},
	{"the response's transfer coding is not supported", false},
	{"the response's content coding is not supported", false},
	{"the response timed out", false},
	{"the upgrade failed", false},
	{"the response is not valid HTTP", false},
	{"a loop was detected", false},
	{"the client is misconfigured", false},
	internalError: {"the engine met an internal error", false},
}

func (c errorCode) Error() string { return errorCodes[c].words }

// failureOf gives an exchange's error its outcome.
func failureOf(origin string, err error) error {
	if failure, ok := errors.AsType[*wasmill.Failure](err); ok {
		return failure
	}
	fail := wasmill.Retry
	if code, ok := errors.AsType[errorCode](err); ok && errorCodes[code].isDown {
		fail = wasmill.Unavailable
	}
	return fail("the request to %s failed: %w", origin, err)
}
