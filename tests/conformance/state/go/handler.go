// The conformance suite's handler with state. The value is a list of commands, joined by `;`.
// Those that read something have an output each.
package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"wasmill"
)

func shown(value []byte, ok bool) string {
	if !ok {
		return "none"
	}
	return "some:" + string(value)
}

func setTimer(clock wasmill.Clock, name, at string) error {
	millis, err := strconv.ParseInt(at, 10, 64)
	if err != nil {
		return wasmill.Reject("not a time: %w", err)
	}
	clock.SetTimer(name, time.UnixMilli(millis))
	return nil
}

// obey returns the text of the command's output, which is empty if it has none.
func obey(command string) (string, error) {
	words := strings.Split(command, " ")
	is := func(verb string, arguments int) bool { return words[0] == verb && len(words) == 1+arguments }
	switch {
	case is("get", 2):
		return shown(wasmill.Store(words[1]).Get(words[2])), nil
	case is("lookup", 2):
		return shown(wasmill.Table(words[1]).Get([]byte(words[2]))), nil
	case is("now", 0):
		wall, message := wasmill.WallClock.Now(), wasmill.MessageClock.Now()
		return fmt.Sprintf("wall %d message %d", wall.UnixMilli(), message.UnixMilli()), nil
	case is("put", 2):
		wasmill.Store(words[1]).Put(words[2], []byte{})
	case is("put", 3):
		wasmill.Store(words[1]).Put(words[2], []byte(words[3]))
	case is("delete", 2):
		wasmill.Store(words[1]).Delete(words[2])
	case is("wall", 2):
		return "", setTimer(wasmill.WallClock, words[1], words[2])
	case is("time", 2):
		return "", setTimer(wasmill.MessageClock, words[1], words[2])
	case is("cancel", 1):
		wasmill.CancelTimer(words[1])
	default:
		return "", wasmill.Reject("as asked")
	}
	return "", nil
}

func handle(_ wasmill.NoSettings, message wasmill.Message) ([]wasmill.Output, error) {
	commands, err := message.Text()
	if err != nil {
		return nil, err
	}
	var outputs []wasmill.Output
	for command := range strings.SplitSeq(commands, ";") {
		text, err := obey(command)
		if err != nil {
			return nil, err
		}
		if text != "" {
			outputs = append(outputs, wasmill.Output{Value: []byte(text)})
		}
	}
	return outputs, nil
}

func onTimer(_ wasmill.NoSettings, timer wasmill.Timer) ([]wasmill.Output, error) {
	if timer.Name == "bad" {
		return nil, wasmill.Reject("as asked")
	}
	stored := shown(wasmill.Store("a").Get("n"))
	text := fmt.Sprintf("%s@%d %s", timer.Name, timer.At.UnixMilli(), stored)
	return []wasmill.Output{timer.Output().WithText(text)}, nil
}

func init() {
	wasmill.Register(handle)
	wasmill.RegisterTimer(onTimer)
}

func main() {}
