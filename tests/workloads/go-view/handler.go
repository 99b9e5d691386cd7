// The benchmark's JSON transform, written with a view.
package main

import (
	"errors"

	"wasmill"
)

type item struct {
	Quantity uint64 `json:"quantity"`
	Cents    uint64 `json:"cents"`
}

func handle(_ map[string]any, message wasmill.Message) ([]wasmill.Output, error) {
	order, err := message.View()
	if err != nil {
		return nil, err
	}
	var items []item
	if err := order.Get("items", &items); err != nil {
		return nil, err
	}
	var total uint64
	for _, item := range items {
		total += item.Quantity * item.Cents
	}
	if err := errors.Join(order.Set("email", "***"), order.Set("total", total)); err != nil {
		return nil, err
	}
	output, err := message.Output().WithJSON(order)
	return []wasmill.Output{output}, err
}

func init() { wasmill.Register(handle) }

func main() {}
