package wasmill

import (
	"fmt"
	"reflect"
	"time"

	"wasmill/internal/host"
)

// Clock is one of the two clocks on which a timer can be set. Both count whole milliseconds.
type Clock uint8

// In the order of plugin.wit.
const (
	// WallClock is the node's time of day.
	WallClock Clock = iota
	// MessageClock is the highest timestamp that the partition has had up to the present message.
	MessageClock
)

// Now returns the clock's time, in UTC.
func (c Clock) Now() time.Time {
	return time.UnixMilli(host.Now(uint32(c))).UTC()
}

// SetTimer has the function from [RegisterTimer] called once this clock reaches at. The timer belongs to the
// present key, and replaces any of that name, on either clock.
func (c Clock) SetTimer(name string, at time.Time) {
	host.SetTimer(checkName(name), uint32(c), at.UnixMilli())
}

// CancelTimer removes the present key's timer with this name, if there is one.
func CancelTimer(name string) {
	host.CancelTimer(checkName(name))
}

// Timer is a timer that is due.
type Timer struct {
	Name string
	Key  []byte
	// At is the time that it was set for.
	At time.Time
}

// Output returns an output with the timer's key, and no value yet.
func (t Timer) Output() Output { return Output{Key: t.Key} }

// registeredTimer binds the timer function to a pointer to the handler's settings.
var registeredTimer func(settings any) (handleFunc, error)

// RegisterTimer names the function that gets each timer that is due. Call it once, from an init function,
// before or after [Register]. The two functions take the same settings, and return alike.
//
//go:noinline
func RegisterTimer[S any](onTimer func(settings S, timer Timer) ([]Output, error)) {
	if registeredTimer != nil {
		panic("wasmill.RegisterTimer was called twice: a program has one timer function")
	}
	registeredTimer = func(parsed any) (handleFunc, error) {
		settings, ok := parsed.(*S)
		if !ok {
			return nil, fmt.Errorf("the timer function takes settings of type %v, and the handler of type %v: use one type",
				reflect.TypeFor[S](), reflect.TypeOf(parsed).Elem())
		}
		return func(message Message) ([]Output, error) {
			// The value is the timer's name, and so no source for the spelling of numbers.
			handling = nil
			return onTimer(*settings, Timer{Name: string(message.Value), Key: message.Key, At: message.Timestamp})
		}, nil
	}
}

func lackTimerFunction(Message) ([]Output, error) {
	panic("a timer is due, and the handler has no function for it: call wasmill.RegisterTimer(onTimer) from func init")
}
