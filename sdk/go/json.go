package wasmill

// Reading and writing JSON with the meaning of encoding/json, which also does whatever fastjson declines.

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"sync"

	"wasmill/internal/fastjson"
)

// unmarshal is [json.Unmarshal], but in an `any` it leaves a json.Number where the digits could not be found
// again in source, which is the text or has it as a part.
func unmarshal(text []byte, target any, source []byte) error {
	// An output that gathers a batch's messages has no one text in which to look up the digits.
	return unmarshalKeeping(takesBatches, text, target, source)
}

// unmarshalKeeping is unmarshal that, with keepLong, leaves each long number a json.Number.
func unmarshalKeeping(keepLong bool, text []byte, target any, source []byte) error {
	if holdsAny(reflect.TypeOf(target)) && hasNumber(text, mayBeRounded) {
		if s := spellingsOf(source); s != nil && s.anyMayStayNumber(keepLong) {
			if err := unmarshalNumbers(text, target); err != nil {
				return err
			}
			s.keepsLong = keepLong
			s.toFloats(reflect.ValueOf(target))
			return nil
		}
	}
	if fastjson.Unmarshal(text, target) {
		return nil
	}
	return json.Unmarshal(text, target)
}

// unmarshalNumbers puts a json.Number in an `any`.
func unmarshalNumbers(text []byte, target any) error {
	if fastjson.UnmarshalNumbers(text, target) {
		return nil
	}
	// A decoder would pass over what follows the first value.
	if !json.Valid(text) {
		return errors.New("the text is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(target)
}

// origin is where the numbers of a value may have been read.
type origin struct {
	text []byte
	// If isField, the value takes the place of the text's field of this key, and otherwise of the whole.
	isField bool
	key     string
}

// marshal writes a value with no HTML escaping, and spells its numbers as its origin does.
func marshal(value any, from origin) ([]byte, error) {
	if view, ok := value.(*View); ok && view != nil {
		return view.MarshalJSON()
	}
	// This comes first in any case, since it finds a value that contains itself.
	text, mayHaveFloat, err := marshalPlainly(value)
	if err != nil || !mayHaveFloat {
		return text, err
	}
	if reflect.Indirect(reflect.ValueOf(value)).Kind() == reflect.Struct && !holdsAny(reflect.TypeOf(value)) {
		return text, nil
	}
	s := spellingsOf(from.text)
	if s == nil {
		return text, nil
	}
	place := s.tree
	if from.isField {
		fields, _ := place.(map[string]any)
		place = fields[from.key]
	}
	text, _, err = marshalPlainly(s.restore(value, from.key, place))
	return text, err
}

func marshalPlainly(value any) (text []byte, mayHaveFloat bool, err error) {
	if text, hasFloat := fastjson.Marshal(value); text != nil {
		return text, hasFloat, nil
	}
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), true, err
}

// anyHolders maps a reflect.Type to what holdsAny found, since going through a struct's fields is slow.
var anyHolders sync.Map

// holdsAny reports whether an `any` is within a few levels of this type, which may contain itself.
func holdsAny(t reflect.Type) bool {
	holds, ok := anyHolders.Load(t)
	if !ok {
		holds = holdsAnyWithin(t, 5)
		anyHolders.Store(t, holds)
	}
	return holds.(bool)
}

func holdsAnyWithin(t reflect.Type, levels int) bool {
	if t == nil || levels < 0 {
		return false
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice:
		return holdsAnyWithin(t.Elem(), levels-1)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() && holdsAnyWithin(field.Type, levels-1) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface
}
