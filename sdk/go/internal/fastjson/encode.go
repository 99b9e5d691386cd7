package fastjson

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// Marshal returns what a [json.Encoder] writes with no HTML escaping, less the line break, or else nil.
// It also reports whether the value has a float64 anywhere in it.
func Marshal(value any) (text []byte, hasFloat bool) {
	e := encoders.Get().(*encoder)
	e.text, e.depth, e.hasFloat = e.text[:0], 0, false
	if e.any(value) {
		scratch := e.text
		text = make([]byte, len(scratch))
		copy(text, scratch)
	}
	hasFloat = e.hasFloat
	encoders.Put(e)
	return text, hasFloat
}

// The methods of encoder append to text, and return false to decline.
type encoder struct {
	text     []byte
	depth    int
	hasFloat bool
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (e *encoder) value(p *plan, source unsafe.Pointer) bool {
	switch p.kind {
	case kindString:
		return e.string(*(*string)(source))
	case kindInt:
		e.int(signedAt(source, p.size))
	case kindUint:
		e.uint(unsignedAt(source, p.size))
	case kindStruct:
		return e.object(p, source)
	case kindSlice:
		return e.slice(p.element, (*sliceHeader)(source))
	case kindPointer:
		if pointer := *(*unsafe.Pointer)(source); pointer != nil {
			return e.value(p.element, pointer)
		}
		e.null()
	case kindFloat:
		return e.float(*(*float64)(source))
	case kindBool:
		e.text = strconv.AppendBool(e.text, *(*bool)(source))
	case kindTime:
		text, err := (*time.Time)(source).AppendText(append(e.text, '"'))
		e.text = append(text, '"')
		return err == nil
	case kindAny:
		return e.any(*(*any)(source))
	case kindAnyMap:
		return encodeMap(e, *(*map[string]any)(source), (*encoder).any)
	case kindStringMap:
		return encodeMap(e, *(*map[string]string)(source), (*encoder).string)
	}
	return true
}

// any knows what decoding puts in an `any`, and looks up a plan for the rest.
func (e *encoder) any(value any) bool {
	switch value := value.(type) {
	case nil:
		e.null()
	case string:
		return e.string(value)
	case float64:
		return e.float(value)
	case bool:
		e.text = strconv.AppendBool(e.text, value)
	case int:
		e.int(int64(value))
	case int64:
		e.int(value)
	case uint64:
		e.uint(value)
	case json.Number:
		e.text = append(e.text, value...)
		return numberEnd(bytesOf(string(value)), 0) == len(value)
	case map[string]any:
		return encodeMap(e, value, (*encoder).any)
	default:
		return e.planned(reflect.ValueOf(value))
	}
	return true
}

func (e *encoder) planned(value reflect.Value) bool {
	p := planOf(value.Type())
	if p == nil || e.depth >= maxDepth {
		return false
	}
	var source unsafe.Pointer
	if p.kind == kindPointer && !value.IsNil() {
		p, source = p.element, value.UnsafePointer()
	} else {
		// What an interface holds has no address.
		copied := reflect.New(p.goType)
		copied.Elem().Set(value)
		source = copied.UnsafePointer()
	}
	e.depth++
	ok := e.value(p, source)
	e.depth--
	return ok
}

func (e *encoder) null() { e.text = append(e.text, "null"...) }

func signedAt(source unsafe.Pointer, size uintptr) int64 {
	unused := (64 - 8*size) & 63
	return int64(unsignedAt(source, size)<<unused) >> unused
}

func unsignedAt(source unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 8:
		return *(*uint64)(source)
	case 4:
		return uint64(*(*uint32)(source))
	case 2:
		return uint64(*(*uint16)(source))
	}
	return uint64(*(*uint8)(source))
}

func (e *encoder) int(value int64) {
	if value < 0 {
		e.text = append(e.text, '-')
		value = -value
	}
	e.uint(uint64(value))
}

// uint writes the digits in place, where strconv would make three calls and a copy.
func (e *encoder) uint(value uint64) {
	start := len(e.text)
	for ; value >= 10; value /= 10 {
		e.text = append(e.text, '0'+byte(value%10))
	}
	e.text = append(e.text, '0'+byte(value))
	slices.Reverse(e.text[start:])
}

func (e *encoder) float(value float64) bool {
	e.hasFloat = true
	switch size := math.Abs(value); {
	case size >= 1 && size < 1<<53 && size == math.Trunc(size):
		e.int(int64(value))
	case size == 0 || size >= 1e-6 && size < 1e21:
		e.text = strconv.AppendFloat(e.text, value, 'f', -1, 64)
	default:
		// These are rare, and encoding/json has its own way with exponents.
		text, err := json.Marshal(value)
		e.text = append(e.text, text...)
		return err == nil
	}
	return true
}

// open enters an object or an array. Each item is followed by a comma, and close takes the last one back.
func (e *encoder) open(opener byte) bool {
	e.text = append(e.text, opener)
	e.depth++
	return e.depth <= maxDepth
}

func (e *encoder) close(closer byte) {
	e.depth--
	if last := &e.text[len(e.text)-1]; *last == ',' {
		*last = closer
	} else {
		e.text = append(e.text, closer)
	}
}

func (e *encoder) object(p *plan, source unsafe.Pointer) bool {
	if !e.open('{') {
		return false
	}
	for index := range p.fields {
		f := &p.fields[index]
		value := unsafe.Add(source, f.offset)
		if f.omitEmpty && isEmpty(f.plan, value) {
			continue
		}
		e.text = append(e.text, f.label...)
		if !e.value(f.plan, value) {
			return false
		}
		e.text = append(e.text, ',')
	}
	e.close('}')
	return true
}

func isEmpty(p *plan, source unsafe.Pointer) bool {
	switch p.kind {
	case kindStruct, kindTime:
		return false
	case kindString:
		return *(*string)(source) == ""
	case kindSlice:
		return (*sliceHeader)(source).length == 0
	case kindFloat:
		return *(*float64)(source) == 0
	case kindAny:
		return *(*any)(source) == nil
	case kindAnyMap:
		return len(*(*map[string]any)(source)) == 0
	case kindStringMap:
		return len(*(*map[string]string)(source)) == 0
	}
	return isZero(source, p.size)
}

func (e *encoder) slice(element *plan, header *sliceHeader) bool {
	if header.data == nil {
		e.null()
		return true
	}
	if !e.open('[') {
		return false
	}
	for index := range uintptr(header.length) {
		if !e.value(element, unsafe.Add(header.data, index*element.size)) {
			return false
		}
		e.text = append(e.text, ',')
	}
	e.close(']')
	return true
}

func encodeMap[V any](e *encoder, members map[string]V, encode func(*encoder, V) bool) bool {
	if members == nil {
		e.null()
		return true
	}
	if !e.open('{') {
		return false
	}
	type member struct {
		key   string
		value V
	}
	// A small map is sorted on the stack.
	sorted := make([]member, 0, 8)
	for key, value := range members {
		sorted = append(sorted, member{key, value})
	}
	slices.SortFunc(sorted, func(a, b member) int { return strings.Compare(a.key, b.key) })
	for _, member := range sorted {
		if !e.string(member.key) {
			return false
		}
		e.text = append(e.text, ':')
		if !encode(e, member.value) {
			return false
		}
		e.text = append(e.text, ',')
	}
	e.close('}')
	return true
}
