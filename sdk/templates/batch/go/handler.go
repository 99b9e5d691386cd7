package main

import "wasmill"

type Settings struct {
	Currency string `json:"currency"`
}

type Priced struct {
	ID       int64  `json:"id"`
	Total    int64  `json:"total"`
	Currency string `json:"currency"`
}

// To answer for all messages at once, return nil and nil for done, or nil and an error such as
// wasmill.Unavailable("the database is down").
func handle(settings Settings, messages []wasmill.Message) ([]wasmill.Result, error) {
	results := make([]wasmill.Result, len(messages))
	for i, message := range messages {
		results[i].Outputs, results[i].Err = price(settings, message)
	}
	return results, nil
}

// Structs are the fastest way to make a new value. To change a few fields and keep the rest, use message.View().
func price(settings Settings, message wasmill.Message) ([]wasmill.Output, error) {
	if message.IsTombstone() {
		return []wasmill.Output{message.Output()}, nil
	}
	var order struct{ ID, Quantity, Price int64 }
	if err := message.JSON(&order); err != nil {
		return nil, err
	}
	if order.Quantity < 1 {
		return nil, wasmill.Reject("the quantity is %d, but must be at least 1", order.Quantity)
	}
	priced := Priced{ID: order.ID, Total: order.Quantity * order.Price, Currency: settings.Currency}
	output, err := message.Output().WithJSON(priced)
	return []wasmill.Output{output}, err
}

func init() { wasmill.RegisterBatch(handle) }

func main() {} // Go requires it, but it never runs.
