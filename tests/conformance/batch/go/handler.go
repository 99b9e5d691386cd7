// The conformance suite's batch handler. The values say what to do.
package main

import (
	"fmt"

	"wasmill"
)

func handle(_ wasmill.NoSettings, messages []wasmill.Message) ([]wasmill.Result, error) {
	count := len(messages)
	occurrences := map[string]int{}
	for _, message := range messages {
		occurrences[string(message.Value)]++
	}
	switch {
	case occurrences["crash"] > 0:
		panic("something broke")
	case occurrences["reject-all"] > 0:
		return nil, wasmill.Reject("all of %d", count)
	case occurrences["retry-all"] > 0:
		return nil, wasmill.Retry("all of %d", count)
	case occurrences["unavailable-all"] > 0:
		return nil, wasmill.Unavailable("all of %d", count)
	case occurrences["short"] > 0:
		return make([]wasmill.Result, count-1), nil
	case occurrences["quiet"] == count:
		return nil, nil
	}

	results := make([]wasmill.Result, count)
	for index, message := range messages {
		switch value := string(message.Value); value {
		case "retry":
			results[index].Err = wasmill.Retry("as asked")
		case "reject":
			results[index].Err = wasmill.Reject("as asked")
		case "unavailable":
			results[index].Err = wasmill.Unavailable("as asked")
		default:
			results[index].Outputs = []wasmill.Output{{Value: fmt.Appendf(nil, "%s %d/%d", value, index, count)}}
		}
	}
	return results, nil
}

func init() { wasmill.RegisterBatch(handle) }

func main() {}
