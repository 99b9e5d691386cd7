package fastjson

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"wasmill/internal/jsontest"
)

type label string

// everything has a field for each of jsontest's keys.
type everything struct {
	A      int8
	B      uint16            `json:"b,omitempty"`
	ID     uint64            `json:"id"`
	Count  int64             `json:"count,omitempty"`
	Sk     label             `json:"sk"`
	Price  float64           `json:"price,omitempty"`
	OK     *bool             `json:"ok,omitempty"`
	Items  []everything      `json:"items,omitempty"`
	List   []int32           `json:"list"`
	Next   *everything       `json:"next"`
	Any    any               `json:"any,omitempty"`
	Map    map[string]any    `json:"map,omitempty"`
	Tags   map[string]string `json:"tags"`
	When   time.Time         `json:"when,omitempty"`
	Long   string            `json:"a_key_of_over_16_bytes,omitempty"`
	Inner  struct{ A, B int }
	Hidden int `json:"-"`
	hidden int
}

func standardMarshal(value any) []byte {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return nil
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}

// agrees checks one text both ways, and reports whether it was taken.
func agrees[T any](t *testing.T, text string, start func() T) bool {
	t.Helper()
	got, want := start(), start()
	err := json.Unmarshal([]byte(text), &want)
	if written, _ := Marshal(want); !bytes.Equal(written, standardMarshal(want)) {
		t.Fatalf("%#v was written as %s, not %s", want, written, standardMarshal(want))
	}
	taken := Unmarshal([]byte(text), &got)
	switch {
	case !taken && !reflect.DeepEqual(got, start()):
		t.Fatalf("%s was declined, but left %#v", text, got)
	case taken && (err != nil || !reflect.DeepEqual(got, want)):
		t.Fatalf("%s gave %#v, not %#v and %v", text, got, want, err)
	}
	return taken
}

func zero[T any]() (value T) { return value }

func withDefaults() everything {
	return everything{A: 1, Sk: "default", List: []int32{1, 2}, Next: &everything{ID: 2}, Tags: map[string]string{"a": "b"}, hidden: 3}
}

func TestRandomTextsAreReadAndWrittenAsByTheStandardLibrary(t *testing.T) {
	source := jsontest.New(1)
	const rounds = 6000
	structs := 0
	for range rounds {
		text := source.SometimesDamaged(source.Object())
		if agrees(t, text, zero[everything]) {
			structs++
		}
		agrees(t, text, withDefaults)
		agrees(t, text, zero[map[string]string])
		if valid := json.Unmarshal([]byte(text), new(any)) == nil; agrees(t, text, zero[any]) != valid {
			t.Fatalf("%s was declined", text)
		}
	}
	if structs < rounds/4 {
		t.Errorf("only %d structs were taken", structs)
	}
}

func TestSingleValuesAreReadAsByTheStandardLibrary(t *testing.T) {
	source := jsontest.New(2)
	for range 10000 {
		text := source.SometimesDamaged(source.Value())
		agrees(t, text, zero[int8])
		agrees(t, text, zero[uint32])
		agrees(t, text, zero[int64])
		agrees(t, text, zero[uint64])
		agrees(t, text, zero[float64])
		agrees(t, text, zero[*string])
		agrees(t, text, zero[[]bool])
		agrees(t, text, zero[[]*any])
	}
}

func TestRandomBytesAndFloatsAreWrittenAsByTheStandardLibrary(t *testing.T) {
	chance := rand.New(rand.NewPCG(3, 3))
	for range 20000 {
		text := bytes.Repeat([]byte("x"), 1+chance.IntN(40))
		text[chance.IntN(len(text))] = byte(chance.IntN(128))
		text[chance.IntN(len(text))] = byte(chance.IntN(140))
		for _, value := range []any{string(text), math.Float64frombits(chance.Uint64()), float64(chance.Int64() >> chance.IntN(64))} {
			if got, _ := Marshal(value); got != nil && !bytes.Equal(got, standardMarshal(value)) {
				t.Fatalf("%#v was written as %s", value, got)
			}
		}
	}
}

type shouting string

func (s *shouting) UnmarshalText(text []byte) error {
	*s = shouting(bytes.ToUpper(text))
	return nil
}

type loop *loop

func TestTypesWithRulesOfTheirOwnAreDeclined(t *testing.T) {
	for _, target := range []any{
		&struct{ A []shouting }{},
		&struct{ A []byte }{},
		&struct{ A json.Number }{},
		&struct{ A *json.RawMessage }{},
		&struct{ A error }{},
		&struct{ A map[int]any }{},
		&struct{ everything }{},
		&struct{ Id, ID int }{},
		&struct{ É int }{},
		&struct {
			A int `json:",string"`
		}{},
		new(loop),
	} {
		if written, _ := Marshal(target); written != nil || Unmarshal([]byte("{}"), target) {
			t.Errorf("%T was taken", target)
		}
	}
}

func TestValuesThatAreTooDeepOrHaveNoFormAreDeclined(t *testing.T) {
	node, members, items := &everything{}, map[string]any{}, []any{nil}
	var boxed any
	node.Next, members["self"], items[0], boxed = node, members, items, &boxed
	for _, value := range []any{node, members, items, boxed, math.NaN(), json.Number("1x"), "\xff", time.Time{}.AddDate(10000, 0, 0)} {
		if written, _ := Marshal(value); written != nil {
			t.Errorf("a %T was written", value)
		}
	}
	if deep := strings.Repeat("[", 200) + strings.Repeat("]", 200); Unmarshal([]byte(deep), new(any)) {
		t.Error("deep nesting was taken")
	}
}
