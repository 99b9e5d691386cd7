package wasmill

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"wasmill/internal/fastjson"
)

// In an `any`, a handler sees each number as a float64. So that it is passed on as it was written,
// WithJSON looks up its spelling in the message, and puts that back where the value is unchanged.

// handling is the value of the message that is being handled. It is nil in a batch handler.
var handling []byte

// spellings tells how the numbers of one JSON text were written.
type spellings struct {
	// tree is the text's value, with a json.Number for each number.
	tree  any
	byKey map[keyedNumber]json.Number
	long  map[float64]json.Number
	// ambiguous has the floats that stand for more than one number, as with two long ids.
	ambiguous map[float64]bool
	// keepsLong is set if each long number is read as a json.Number.
	keepsLong bool
}

type keyedNumber struct {
	key   string
	value float64
}

// spellingsOf returns nil if text is not JSON, or if a float64 keeps all of its numbers.
func spellingsOf(text []byte) *spellings {
	if !hasNumber(text, isRespelt) {
		return nil
	}
	s := &spellings{byKey: map[keyedNumber]json.Number{}, long: map[float64]json.Number{}, ambiguous: map[float64]bool{}}
	if unmarshalNumbers(text, &s.tree) != nil {
		return nil
	}
	digits := map[float64]string{}
	visitNumbers(s.tree, "", func(key string, number json.Number) {
		value := floatOf(number)
		if other, ok := digits[value]; math.IsInf(value, 0) || ok && other != digitsOf(number) {
			s.ambiguous[value] = true
		}
		digits[value] = digitsOf(number)
		if isLong(number) {
			s.long[value] = number
		}
		s.byKey[keyedNumber{key, value}] = number
	})
	return s
}

// toFloats undoes the decoder's UseNumber, for each number whose digits can be found again.
func (s *spellings) toFloats(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		s.toFloats(v.Elem())
	case reflect.Struct:
		for field, inner := range v.Fields() {
			if field.IsExported() || field.Anonymous && reflect.Indirect(inner).Kind() == reflect.Struct {
				s.toFloats(inner)
			}
		}
	case reflect.Slice, reflect.Array:
		for _, item := range v.Seq2() {
			s.toFloats(item)
		}
	case reflect.Map:
		for key, member := range v.Seq2() {
			settable := reflect.New(member.Type()).Elem()
			settable.Set(member)
			s.toFloats(settable)
			v.SetMapIndex(key, settable)
		}
	case reflect.Interface:
		if number, ok := v.Interface().(json.Number); ok && !s.staysNumber(number) {
			v.Set(reflect.ValueOf(floatOf(number)))
		}
		s.toFloats(v.Elem())
	}
}

// staysNumber reports whether a number is read as a json.Number.
func (s *spellings) staysNumber(number json.Number) bool {
	return s.isUntraceable(number) || s.keepsLong && isLong(number)
}

// anyMayStayNumber is false if staysNumber is false of each number of the text.
func (s *spellings) anyMayStayNumber(keepLong bool) bool {
	return len(s.ambiguous) > 0 || keepLong && len(s.long) > 0
}

func (s *spellings) isUntraceable(number json.Number) bool {
	return s.ambiguous[floatOf(number)] && isLong(number)
}

// restore returns a copy of value, with a json.Number for each float64 that came from the text.
// place is what stood in the text where value now stands.
func (s *spellings) restore(value any, key string, place any) any {
	v := reflect.ValueOf(value)
	if !v.IsValid() || writesItself(v.Type()) || writesItself(reflect.PointerTo(v.Type())) {
		return value
	}
	switch kind := v.Kind(); {
	case kind == reflect.Float64:
		return s.spell(v.Float(), key, place)
	case kind == reflect.Pointer && !v.IsNil() && v.Elem().Kind() != reflect.Struct:
		return s.restore(v.Elem().Interface(), key, place)
	case kind == reflect.Pointer && !v.IsNil():
		return s.restoreFields(v.Elem(), place).Addr().Interface()
	case kind == reflect.Struct:
		return s.restoreFields(v, place).Interface()
	case kind == reflect.Map && !v.IsNil() && v.Type().Key() == reflect.TypeFor[string]():
		places, _ := place.(map[string]any)
		members := make(map[string]any, v.Len())
		for name, member := range v.Seq2() {
			members[name.String()] = s.restore(member.Interface(), name.String(), places[name.String()])
		}
		return members
	case kind == reflect.Slice && !v.IsNil() && mayHoldFloat(v.Type().Elem().Kind()):
		places, _ := place.([]any)
		items := make([]any, v.Len())
		copy(items, places)
		for index := range items {
			items[index] = s.restore(v.Index(index).Interface(), key, items[index])
		}
		return items
	}
	return value
}

// restoreFields copies a struct. Only a field whose type has room for a json.Number changes.
func (s *spellings) restoreFields(v reflect.Value, place any) reflect.Value {
	places, _ := place.(map[string]any)
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	for field, inner := range copied.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || name == "-" {
			continue
		}
		name = cmp.Or(name, field.Name)
		restored := reflect.ValueOf(s.restore(inner.Interface(), name, places[name]))
		if restored.IsValid() && restored.Type().AssignableTo(field.Type) {
			inner.Set(restored)
		}
	}
	return copied
}

func writesItself(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func mayHoldFloat(kind reflect.Kind) bool {
	return kind == reflect.Float64 || kind == reflect.Interface || kind == reflect.Map || kind == reflect.Slice
}

// A number keeps its spelling in its old place, or under its old key. A long one keeps it anywhere.
func (s *spellings) spell(value float64, key string, place any) any {
	inPlace, _ := place.(json.Number)
	byKey := s.byKey[keyedNumber{key, value}]
	// An integer in the place of another number is more likely a result, and must not gain a fraction.
	if inPlace != "" && value == math.Trunc(value) {
		byKey = ""
	}
	for _, number := range []json.Number{inPlace, byKey, s.long[value]} {
		if number != "" && math.Float64bits(floatOf(number)) == math.Float64bits(value) && !s.isUntraceable(number) {
			return number
		}
	}
	return value
}

// visitNumbers goes through a decoded value. The items of a list go by the list's key.
func visitNumbers(value any, key string, visit func(key string, number json.Number)) {
	switch value := value.(type) {
	case json.Number:
		visit(key, value)
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			visitNumbers(value[name], name, visit)
		}
	case []any:
		for _, item := range value {
			visitNumbers(item, key, visit)
		}
	}
}

// hasNumber reports whether a number of a JSON text passes the test. Short integers are not tested.
func hasNumber(text []byte, test func(number []byte) bool) bool {
	for number := range fastjson.Numbers(text) {
		if test(number) {
			return true
		}
	}
	return false
}

// isRespelt reports whether a float64 is written back as anything but this very number.
func isRespelt(number []byte) bool {
	written, _ := fastjson.Marshal(floatOf(json.Number(number)))
	return !bytes.Equal(written, number)
}

// mayBeRounded is false of a number of up to 15 digits with no exponent, which has a float64 to itself.
func mayBeRounded(number []byte) bool {
	return len(number) > 15 || bytes.ContainsAny(number, "eE")
}

// isLong reports whether a float64 rounds it, to a value that a handler will not come upon by chance.
func isLong(number json.Number) bool {
	value := floatOf(number)
	kept := digitsOf(json.Number(strconv.FormatFloat(value, 'e', -1, 64)))
	return digitsOf(number) != kept && (len(kept) >= 15 || math.Abs(value) >= 1<<53)
}

// floatOf gives an infinity for a number that is out of range.
func floatOf(number json.Number) float64 {
	value, _ := number.Float64()
	return value
}

// digitsOf leaves out the sign, the point, the exponent, and zeros at either end.
func digitsOf(number json.Number) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(string(number)), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}
