// The conformance suite's handler. A message's key says what to do.
package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"wasmill"
)

type settings struct {
	Greeting string `json:"greeting"`
	Limit    int    `json:"limit"`
}

func (s settings) Validate() error {
	if s.Greeting == "" {
		return errors.New("greeting is missing")
	}
	return nil
}

func handle(s settings, m wasmill.Message) ([]wasmill.Output, error) {
	switch string(m.Key) {
	case "meta":
		timestamp := "none"
		if !m.Timestamp.IsZero() {
			timestamp = strconv.FormatInt(m.Timestamp.UnixMilli(), 10)
		}
		return text("%s %d %d %s %d", m.Topic, m.Partition, m.Offset, timestamp, m.Attempt), nil
	case "settings":
		return text("%s %d", s.Greeting, s.Limit), nil
	case "none":
		return nil, nil
	case "several":
		return []wasmill.Output{
			{Value: []byte("1")},
			{Value: []byte("2"), Topic: "other", Partition: new(int32(3)), Timestamp: time.UnixMilli(1700000000123)},
			{},
		}, nil
	case "retry":
		return nil, wasmill.Retry("try again")
	case "retry-after":
		return nil, wasmill.Retry("later").After(1500 * time.Millisecond)
	case "reject":
		return nil, wasmill.Reject("never")
	case "unavailable":
		return nil, wasmill.Unavailable("down").After(250 * time.Millisecond)
	case "stamp":
		var fields map[string]any
		if err := m.JSON(&fields); err != nil {
			return nil, err
		}
		fields["z"] = true
		output, err := m.Output().WithJSON(fields)
		return []wasmill.Output{output}, err
	case "view":
		return changeInPlace(m)
	case "crash":
		panic("something broke")
	case "host":
		wasmill.Log(wasmill.LevelWarn, "hello from the handler")
		wasmill.Count("things", 2)
		return nil, nil
	}
	return []wasmill.Output{m.Output()}, nil
}

func changeInPlace(m wasmill.Message) ([]wasmill.Output, error) {
	view, err := m.View()
	if err != nil {
		return nil, err
	}
	var n int
	if err := errors.Join(view.Get("n", &n), view.Set("n", n+1), view.Set("new", "é")); err != nil {
		return nil, err
	}
	view.Remove("z")
	view.Remove("card")
	output, err := m.Output().WithJSON(view)
	return []wasmill.Output{output}, err
}

func text(format string, args ...any) []wasmill.Output {
	return []wasmill.Output{{Value: fmt.Appendf(nil, format, args...)}}
}

func init() { wasmill.Register(handle) }

func main() {}
