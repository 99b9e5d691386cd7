package wasmill

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Kind is one of the ways in which a handler can decline a message.
type Kind uint8

// In the order of their codes in an answer.
const (
	KindRetry Kind = iota
	KindReject
	KindUnavailable
)

func (k Kind) String() string {
	switch k {
	case KindRetry:
		return "retry"
	case KindReject:
		return "reject"
	case KindUnavailable:
		return "unavailable"
	}
	return fmt.Sprintf("Kind(%d)", uint8(k))
}

// Failure is an error that chooses its outcome. [Retry], [Reject] and [Unavailable] make one, and
// format their arguments as [fmt.Errorf] does.
//
// It may be wrapped: the outermost Failure in the chain decides, and the whole error's text is the
// reason. An error with no Failure in its chain means retry.
type Failure struct {
	kind    Kind
	err     error
	wait    time.Duration
	hasWait bool
}

// Retry says that another try may succeed. It spends one attempt.
func Retry(format string, args ...any) *Failure {
	return &Failure{kind: KindRetry, err: fmt.Errorf(format, args...)}
}

// Reject says that no try will succeed, so on_failure applies at once.
func Reject(format string, args ...any) *Failure {
	return &Failure{kind: KindReject, err: fmt.Errorf(format, args...)}
}

// Unavailable says that something the handler needs is down. It spends no attempt, and slows the whole
// subscription.
func Unavailable(format string, args ...any) *Failure {
	return &Failure{kind: KindUnavailable, err: fmt.Errorf(format, args...)}
}

// After returns a copy that waits this long before the next try, in place of the subscription's backoff.
// A rejection has no next try, and stays as it is.
func (f *Failure) After(wait time.Duration) *Failure {
	if f.kind == KindReject {
		return f
	}
	return &Failure{kind: f.kind, err: f.err, wait: max(wait, 0), hasWait: true}
}

// Wait returns what [Failure.After] set, if anything.
func (f *Failure) Wait() (wait time.Duration, ok bool) { return f.wait, f.hasWait }

func (f *Failure) Error() string { return f.err.Error() }

func (f *Failure) Unwrap() error { return f.err }

// KindOf returns how the engine treats a handler's error, which must not be nil.
func KindOf(err error) Kind { return failureOf(err).kind }

func failureOf(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{kind: KindRetry, err: err}
}

func (f *Failure) waitMillis() uint32 {
	return uint32(min(f.wait.Milliseconds(), math.MaxUint32))
}
