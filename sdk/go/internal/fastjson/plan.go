package fastjson

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// maxDepth bounds recursion. Deeper values, and so those that contain themselves, are declined.
const maxDepth = 100

type kind uint8

const (
	kindString kind = iota
	kindInt
	kindUint
	kindStruct
	kindSlice
	kindPointer
	kindFloat
	kindBool
	kindTime
	kindAny
	kindAnyMap
	kindStringMap
)

// plan is what reflection tells of a type, so that its values can be reached by their addresses alone.
type plan struct {
	kind   kind
	size   uintptr
	goType reflect.Type
	// element is for a slice or a pointer.
	element *plan
	fields  []field
}

type field struct {
	name      string
	offset    uintptr
	plan      *plan
	omitEmpty bool
	// label is the name in quotes and a colon.
	label string
	// labelWords is the label as two words, and labelMasks covers its bytes in them. One that is too
	// long has words that nothing matches.
	labelWords, labelMasks [2]uint64
}

// sliceHeader is the layout of any slice.
type sliceHeader struct {
	data             unsafe.Pointer
	length, capacity int
}

// plans maps a reflect.Type to its *plan, which is nil if the type is declined.
var plans sync.Map

func planOf(t reflect.Type) *plan {
	if known, ok := plans.Load(t); ok {
		return known.(*plan)
	}
	made := planner{}.plan(t)
	plans.Store(t, made)
	return made
}

// planner holds the plans that have been begun, since a type may contain itself.
type planner map[reflect.Type]*plan

// plan returns nil if any part of the type is declined.
func (begun planner) plan(t reflect.Type) *plan {
	if p := begun[t]; p != nil {
		return p
	}
	kind, ok := kindOf(t)
	if !ok {
		return nil
	}
	p := &plan{kind: kind, size: t.Size(), goType: t}
	begun[t] = p
	switch kind {
	case kindSlice, kindPointer:
		p.element = begun.plan(t.Elem())
		ok = p.element != nil
	case kindStruct:
		p.fields, ok = begun.fields(t)
	}
	if !ok {
		return nil
	}
	return p
}

func kindOf(t reflect.Type) (kind, bool) {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return kindTime, true
	case t == reflect.TypeFor[json.Number]() || hasOwnForm(t):
		return 0, false
	}
	switch t.Kind() {
	case reflect.String:
		return kindString, true
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return kindInt, true
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return kindUint, true
	case reflect.Float64:
		return kindFloat, true
	case reflect.Bool:
		return kindBool, true
	case reflect.Struct:
		return kindStruct, true
	case reflect.Pointer:
		// Pointers to pointers can form a loop, which has no depth to bound.
		return kindPointer, t.Elem().Kind() != reflect.Pointer
	case reflect.Slice:
		// Bytes are base64.
		return kindSlice, t.Elem().Kind() != reflect.Uint8
	case reflect.Interface:
		return kindAny, t.NumMethod() == 0
	case reflect.Map:
		if t.ConvertibleTo(reflect.TypeFor[map[string]any]()) {
			return kindAnyMap, true
		}
		return kindStringMap, t.ConvertibleTo(reflect.TypeFor[map[string]string]())
	}
	return 0, false
}

// hasOwnForm reports whether a type has a method that encoding/json would call.
func hasOwnForm(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.NumMethod() > 0 && slices.ContainsFunc(ownForms, pointer.Implements)
}

var ownForms = append([]reflect.Type{
	reflect.TypeFor[json.Marshaler](),
	reflect.TypeFor[json.Unmarshaler](),
	reflect.TypeFor[encoding.TextMarshaler](),
	reflect.TypeFor[encoding.TextUnmarshaler](),
}, newerForms...)

func (begun planner) fields(t reflect.Type) ([]field, bool) {
	var fields []field
	for declared := range t.Fields() {
		if declared.Anonymous {
			return nil, false
		}
		tag := declared.Tag.Get("json")
		if !declared.IsExported() || tag == "-" {
			continue
		}
		name, option, _ := strings.Cut(tag, ",")
		name = cmp.Or(name, declared.Name)
		clashes := slices.ContainsFunc(fields, func(other field) bool { return strings.EqualFold(other.name, name) })
		if clashes || !isPlainName(name) || option != "" && option != "omitempty" {
			return nil, false
		}
		p := begun.plan(declared.Type)
		if p == nil {
			return nil, false
		}
		f := field{name: name, offset: declared.Offset, plan: p, omitEmpty: option != ""}
		f.setLabel()
		fields = append(fields, f)
	}
	return fields, true
}

func isPlainName(name string) bool {
	return name != "-" && !strings.ContainsFunc(name, func(c rune) bool {
		return !('a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.ContainsRune("_-.$@", c))
	})
}

func (f *field) setLabel() {
	f.label = `"` + f.name + `":`
	if len(f.label) > 16 {
		f.labelWords[0] = 1
		return
	}
	for i, b := range []byte(f.label) {
		f.labelWords[i/8] |= uint64(b) << (i % 8 * 8)
		f.labelMasks[i/8] |= 0xFF << (i % 8 * 8)
	}
}

// hasLabel reports whether 16 bytes of text start with the field's label.
func (f *field) hasLabel(first, second uint64) bool {
	return first&f.labelMasks[0] == f.labelWords[0] && second&f.labelMasks[1] == f.labelWords[1]
}
