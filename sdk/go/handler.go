package wasmill

import (
	"encoding/json"
	"errors"
	"strings"
)

// NoSettings is the settings type of a handler that has none. Any key in the settings table is then an error.
type NoSettings struct{}

// Validator is a settings type that checks itself. With a pointer receiver, Validate may also fill in
// defaults and unexported fields.
type Validator interface {
	Validate() error
}

type handleFunc func(Message) ([]Output, error)

// handler is the author's functions, bound to their settings.
type handler struct {
	// settings points to them, so that the timer function can share them.
	settings any
	handle   handleFunc
	// handleBatch is nil unless it came from RegisterBatch.
	handleBatch batchFunc
	// handleTimer takes a message that stands for a timer.
	handleTimer handleFunc
}

// registered turns the settings, as JSON, into the handler.
var registered func(settings string) (handler, error)

// Register makes handle the program's handler. Call it once, from an init function: main never runs.
//
// Each instance decodes the subscription's settings table into an S once, with encoding/json, and then
// calls Validate if *S is a [Validator]. If either fails, the engine refuses the handler and shows the
// error. A key for which a struct has no field is an error.
//
// The error that handle returns decides the outcome: see [Failure]. Outputs that come with an error are
// dropped. A panic is a fault, and ends the instance.
//
//go:noinline
func Register[S any](handle func(settings S, message Message) ([]Output, error)) {
	register(func(text string) (handler, error) {
		settings, err := ParseSettings[S](text)
		if err != nil {
			return handler{}, err
		}
		bound := func(message Message) ([]Output, error) { return handle(settings, message) }
		return handler{settings: &settings, handle: bound}, nil
	})
}

func register(bind func(settings string) (handler, error)) {
	if registered != nil {
		panic("wasmill.Register or RegisterBatch was called twice: a program has one handler")
	}
	registered = bind
}

// ParseSettings decodes and validates settings as a new instance does. It is for a handler's tests.
func ParseSettings[S any](text string) (S, error) {
	var settings S
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&settings); err != nil {
		// The user wrote TOML, so the prefix would mislead.
		return settings, errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	if validator, ok := any(&settings).(Validator); ok {
		return settings, validator.Validate()
	}
	if validator, ok := any(settings).(Validator); ok { // S is itself a pointer.
		return settings, validator.Validate()
	}
	return settings, nil
}

func start(settings string) (handler, error) {
	if registered == nil {
		return handler{}, errors.New("there is no handler: call wasmill.Register from func init, since main never runs")
	}
	started, err := registered(settings)
	if err != nil {
		return handler{}, err
	}
	started.handleTimer = lackTimerFunction
	if registeredTimer != nil {
		started.handleTimer, err = registeredTimer(started.settings)
	}
	return started, err
}
