package wasmill

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func expectChanged[T any](t *testing.T, value, want string, change func(T) any) {
	t.Helper()
	message := Message{Value: []byte(value)}
	var decoded T
	if err := message.JSON(&decoded); err != nil {
		t.Fatal(err)
	}
	if output, err := message.Output().WithJSON(change(decoded)); string(output.Value) != want {
		t.Errorf("got %s, %v; want %s", output.Value, err, want)
	}
}

func TestNumbersThatAHandlerLeavesAloneAreWrittenAsTheyWereRead(t *testing.T) {
	fields := `"iccid":89490200001234567890,"l":[1E5,-0,0.0000001,1e999,1.0,1],"price":19.90,"s":"1.0 \"2.0"`
	expectChanged(t, "{"+fields+"}", "{"+fields+`,"z":19.9}`, func(order map[string]any) any {
		order["z"] = order["price"].(float64)
		return &order
	})
}

func TestAChangedNumberIsWrittenAnewAndAMovedOneKeepsItsDigits(t *testing.T) {
	value := `{"id":12345678901234567.89,"price":19.90,"tax":1.50}`
	want := `{"order":{"price":19.90,"ref":12345678901234567.89},"tax":3}`
	expectChanged(t, value, want, func(in map[string]float64) any {
		return map[string]any{"order": map[string]any{"price": in["price"], "ref": in["id"]}, "tax": 2 * in["tax"]}
	})
}

func TestLongIDsThatRoundToOneFloatStayApartWhenTheyChangePlaces(t *testing.T) {
	expectChanged(t, "[9007199254740992,9007199254740993]", "[9007199254740993,9007199254740992]", func(ids []any) any {
		slices.Reverse(ids)
		return ids
	})
}

func TestAMapKeepsItsNumbersUnderAnotherNameOrInAStruct(t *testing.T) {
	type order map[string]any
	type envelope struct {
		Data  order `json:"data"`
		Count int
		error
	}
	value := `{"data":{"a":89490200001234567890,"b":89490200001234567891,"c":19.90},"Count":1}`
	expectChanged(t, value, value, func(in envelope) any {
		in.Data["c"] = in.Data["c"].(float64)
		return in
	})
}

func TestAHandlersOwnNumberTakesNoSpellingFromTheMessage(t *testing.T) {
	value := `{"a":{"n":2.0},"b":{"n":1},"rate":0.10000000000000001}`
	expectChanged(t, value, `{"b":{"n":2},"fee":0.1}`, func(map[string]any) any {
		return map[string]any{"b": map[string]any{"n": 2.0}, "fee": 0.1}
	})
}

func TestAnyNumberPassesThrough(t *testing.T) {
	chance := rand.New(rand.NewPCG(1, 1))
	pick := func(options ...string) string { return options[chance.IntN(len(options))] }
	digits := func() string { return fmt.Sprint(chance.Uint64() >> chance.IntN(64)) }
	for range 3000 {
		number := pick("", "-") + pick("0", digits()) + pick("", "."+digits(), ".000000"+digits()) + pick("", "", "e7", "E+400", "e-0400")
		expectChanged(t, number, number, func(value any) any { return value })
	}
}
