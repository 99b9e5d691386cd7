package wasmill

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"wasmill/internal/jsontest"
)

type rawField struct{ key, value string }

// fieldsOf splits a valid object with encoding/json.
func fieldsOf(t *testing.T, text []byte) []rawField {
	t.Helper()
	if !json.Valid(text) {
		t.Fatalf("%s is not JSON", text)
	}
	fields := []rawField{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for decoder.Token(); decoder.More(); {
		key, _ := decoder.Token()
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			t.Fatal(err)
		}
		fields = append(fields, rawField{key.(string), string(value)})
	}
	return fields
}

func viewOf(t *testing.T, text string) *View {
	t.Helper()
	view, err := Message{Value: []byte(text)}.View()
	if err != nil {
		t.Fatal(err)
	}
	return view
}

func expectWritten(t *testing.T, value any, want string) {
	t.Helper()
	if output, err := (Output{}).WithJSON(value); string(output.Value) != want {
		t.Errorf("got %s, %v; want %s", output.Value, err, want)
	}
}

func TestAViewAgreesWithTheStandardLibraryThroughRandomEdits(t *testing.T) {
	source := jsontest.New(1)
	for range 10000 {
		text := []byte(source.SometimesDamaged(source.Pick(source.Object(), source.Object(), source.Value())))
		view, err := Message{Value: text}.View()
		if isObject := json.Valid(text) && bytes.TrimSpace(text)[0] == '{'; isObject != (err == nil) {
			t.Fatalf("%s gave %v", text, err)
		}
		if err != nil {
			continue
		}
		want := fieldsOf(t, text)
		for range source.IntN(6) {
			key := source.Pick("a", "A", "id", "items", "any", "é", `"`, "", "\ufffd", "new\n")
			hasKey := func(field rawField) bool { return field.key == key }
			var got json.RawMessage
			last := ""
			for _, field := range want {
				if hasKey(field) {
					last = field.value
				}
			}
			if err := view.Get(key, &got); err != nil || string(got) != last || view.Has(key) != (last != "") {
				t.Fatalf("%q of %s is %s, %v", key, text, got, err)
			}
			place := slices.IndexFunc(want, hasKey)
			want = slices.DeleteFunc(want, hasKey)
			if source.IntN(3) == 0 {
				view.Remove(key)
				continue
			}
			if place < 0 {
				place = len(want)
			}
			want = slices.Insert(want, place, rawField{key, `["set"]`})
			if err := view.Set(key, []string{"set"}); err != nil {
				t.Fatal(err)
			}
		}
		output, _ := Output{}.WithJSON(view)
		if got := fieldsOf(t, output.Value); !reflect.DeepEqual(got, want) {
			t.Fatalf("%s became %s, not %v", text, output.Value, want)
		}
	}
}

func TestAViewRejectsWhatItCannotReadOrWrite(t *testing.T) {
	for _, value := range [][]byte{nil, {}, []byte("{\"a\":\"\xff\"}"), []byte("null"), []byte(`{"a":[1,]}`)} {
		if _, err := (Message{Value: value}).View(); err == nil || KindOf(err) != KindReject {
			t.Errorf("%q gave %v", value, err)
		}
	}
	view := viewOf(t, `{"a":"text"}`)
	for _, err := range []error{view.Get("a", new(int)), view.Set("a", math.NaN())} {
		if err == nil || KindOf(err) != KindReject || !strings.Contains(err.Error(), `"a"`) {
			t.Errorf("got %v", err)
		}
	}
	expectWritten(t, map[string]any{"inner": view}, `{"inner":{"a":"text"}}`)
}

func TestAViewTakesAsMuchNestingAsJSONDoes(t *testing.T) {
	for _, depth := range []int{9999, 10000, 1000000} {
		message := Message{Value: []byte(`{"a":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}")}
		if _, err := message.View(); (err == nil) != (message.JSON(&struct{}{}) == nil) {
			t.Errorf("%d levels gave %v", depth, err)
		}
	}
}

func TestNumbersKeepTheirDigitsThroughGetAndSet(t *testing.T) {
	view := viewOf(t, `{"a":89490200001234567890,"b":89490200001234567891,"order":{"price":19.90,"n":1}}`)
	var a, b any
	var order map[string]any
	for key, target := range map[string]any{"a": &a, "b": &b, "order": &order} {
		if err := view.Get(key, target); err != nil {
			t.Fatal(err)
		}
	}
	order["n"] = order["price"].(float64)
	for key, value := range map[string]any{"a": b, "b": a, "order": order} {
		if err := view.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	expectWritten(t, view, `{"a":89490200001234567891,"b":89490200001234567890,"order":{"n":19.9,"price":19.90}}`)
}
