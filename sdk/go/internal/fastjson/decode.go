package fastjson

import (
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"
)

// Unmarshal does what [json.Unmarshal] does, or else returns false and leaves the target as it was.
func Unmarshal(text []byte, target any) bool {
	return (&decoder{text: text}).decode(target)
}

// UnmarshalNumbers is like [Unmarshal], but puts a [json.Number] in an `any`.
func UnmarshalNumbers(text []byte, target any) bool {
	return (&decoder{text: text, useNumber: true}).decode(target)
}

// The methods of decoder take the index at which a value starts, and return its end or invalid.
//
// They never write through a pointer, slice, map or interface that is already set, whether by the caller
// or by a repeated key. So a shallow copy is enough to undo their work, and merging is left to encoding/json.
type decoder struct {
	text      []byte
	depth     int
	useNumber bool
}

func (d *decoder) decode(target any) bool {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return false
	}
	value := pointer.Elem()
	p := planOf(value.Type())
	if p == nil {
		return false
	}
	var before reflect.Value
	if !isZero(pointer.UnsafePointer(), p.size) {
		before = reflect.New(p.goType).Elem()
		before.Set(value)
	}
	end := d.value(skipSpace(d.text, 0), p, pointer.UnsafePointer())
	if skipSpace(d.text, end) == len(d.text) {
		return true
	}
	if before.IsValid() {
		value.Set(before)
	} else {
		value.SetZero()
	}
	return false
}

func isZero(address unsafe.Pointer, size uintptr) bool {
	memory, at, set := unsafe.Slice((*byte)(address), size), 0, uint64(0)
	for ; at+8 <= len(memory); at += 8 {
		set |= word(memory, at)
	}
	for _, b := range memory[at:] {
		set |= uint64(b)
	}
	return set == 0
}

func (d *decoder) value(at int, p *plan, target unsafe.Pointer) int {
	first := peek(d.text, at)
	if first == 'n' {
		return d.null(at, p, target)
	}
	switch p.kind {
	case kindString:
		return d.string(at, (*string)(target))
	case kindInt, kindUint:
		return d.integer(at, p, target)
	case kindStruct:
		return d.object(at, p, target)
	case kindSlice:
		return d.slice(at, p, target)
	case kindPointer:
		pointer := (*unsafe.Pointer)(target)
		if *pointer != nil {
			return invalid
		}
		*pointer = reflect.New(p.element.goType).UnsafePointer()
		return d.value(at, p.element, *pointer)
	case kindFloat:
		return d.float(at, (*float64)(target))
	case kindBool:
		if first != 't' && first != 'f' {
			return invalid
		}
		*(*bool)(target) = first == 't'
		return literalEnd(d.text, at)
	case kindTime:
		return d.time(at, (*time.Time)(target))
	case kindAny:
		if *(*any)(target) != nil {
			return invalid
		}
		return d.any(at, (*any)(target))
	case kindAnyMap:
		return d.anyMap(at, (*map[string]any)(target))
	case kindStringMap:
		return d.stringMap(at, (*map[string]string)(target))
	}
	return invalid
}

// null leaves a string, a number, a bool or a struct as it is, and anything else is nil already.
func (d *decoder) null(at int, p *plan, target unsafe.Pointer) int {
	switch p.kind {
	case kindSlice, kindPointer, kindAny, kindAnyMap, kindStringMap:
		if !isZero(target, p.size) {
			return invalid
		}
	}
	return literalEnd(d.text, at)
}

func (d *decoder) string(at int, target *string) int {
	if peek(d.text, at) != '"' {
		return invalid
	}
	end, escaped := stringEnd(d.text, at)
	if escaped {
		*target = stringOf(unescape(d.text[at+1 : end-1]))
	} else if end != invalid {
		*target = string(d.text[at+1 : end-1])
	}
	return end
}

// integer stops at a fraction or an exponent, which its caller then finds in place of a comma or a bracket.
func (d *decoder) integer(at int, p *plan, target unsafe.Pointer) int {
	text := d.text
	largest := uint64(math.MaxUint64) >> ((64 - 8*p.size) & 63)
	negative := false
	if p.kind == kindInt {
		largest >>= 1
		if negative = peek(text, at) == '-'; negative {
			largest++
			at++
		}
	}
	start, magnitude := at, uint64(0)
	for ; uint(at) < uint(len(text)) && isDigit(text[at]); at++ {
		magnitude = magnitude*10 + uint64(text[at]-'0')
	}
	if digits := at - start; digits == 0 || digits > 1 && text[start] == '0' {
		return invalid
	} else if digits >= 20 {
		// The sum may have wrapped around.
		if _, err := strconv.ParseUint(stringOf(text[start:at]), 10, 64); err != nil {
			return invalid
		}
	}
	if magnitude > largest {
		return invalid
	}
	if negative {
		magnitude = -magnitude
	}
	switch p.size {
	case 8:
		*(*uint64)(target) = magnitude
	case 4:
		*(*uint32)(target) = uint32(magnitude)
	case 2:
		*(*uint16)(target) = uint16(magnitude)
	default:
		*(*uint8)(target) = uint8(magnitude)
	}
	return at
}

func (d *decoder) float(at int, target *float64) int {
	end := numberEnd(d.text, at)
	if end == invalid {
		return invalid
	}
	value, err := strconv.ParseFloat(stringOf(d.text[at:end]), 64)
	if err != nil {
		return invalid
	}
	*target = value
	return end
}

func (d *decoder) time(at int, target *time.Time) int {
	if peek(d.text, at) != '"' {
		return invalid
	}
	end, escaped := stringEnd(d.text, at)
	if end == invalid || escaped || target.UnmarshalJSON(d.text[at:end]) != nil {
		return invalid
	}
	return end
}

// open enters an object or an array. It returns where the first item starts, or else the end of the whole.
func (d *decoder) open(at int, opener, closer byte) (next int, more bool) {
	if peek(d.text, at) != opener || d.depth == maxDepth {
		return invalid, false
	}
	if at = skipSpace(d.text, at+1); peek(d.text, at) == closer {
		return at + 1, false
	}
	d.depth++
	return at, true
}

// next goes from the end of an item to the start of the next, or else to the end of the whole.
func (d *decoder) next(at int, closer byte) (next int, more bool) {
	at = skipSpace(d.text, at)
	switch peek(d.text, at) {
	case ',':
		return skipSpace(d.text, at+1), true
	case closer:
		d.depth--
		return at + 1, false
	}
	return invalid, false
}

func (d *decoder) object(at int, p *plan, target unsafe.Pointer) int {
	text, fields := d.text, p.fields
	at, more := d.open(at, '{', '}')
	for index := -1; more; {
		// Keys mostly come in the order of the fields, and as they are spelt there.
		if next := index + 1; next < len(fields) && at+16 <= len(text) && fields[next].hasLabel(word(text, at), word(text, at+8)) {
			index, at = next, skipSpace(text, at+len(fields[next].label))
		} else if found, start := d.findField(at, fields); found != invalid {
			index, at = found, start
		} else {
			at, more = d.next(valueEnd(text, start, d.depth), '}')
			continue
		}
		f := &fields[index]
		at = d.value(at, f.plan, unsafe.Add(target, f.offset))
		// This is the usual case of next, without the call.
		if peek(text, at) == ',' && peek(text, at+1) == '"' {
			at++
		} else {
			at, more = d.next(at, '}')
		}
	}
	return at
}

// findField reads a key. It returns the index of its field, or invalid if it has none, and where its value starts.
func (d *decoder) findField(at int, fields []field) (index, start int) {
	if peek(d.text, at) != '"' {
		return invalid, invalid
	}
	end, escaped := stringEnd(d.text, at)
	if start = valueStart(d.text, end); start == invalid {
		return invalid, invalid
	}
	key := d.text[at+1 : end-1]
	if escaped {
		key = unescape(key)
	}
	// Names are ASCII, but the Kelvin sign and the long s are cases of k and s, and take more bytes.
	length := utf8.RuneCountInString(stringOf(key))
	for index := range fields {
		if name := fields[index].name; len(name) == length && strings.EqualFold(name, stringOf(key)) {
			return index, start
		}
	}
	return invalid, start
}

func (d *decoder) slice(at int, p *plan, target unsafe.Pointer) int {
	header := (*sliceHeader)(target)
	if header.data != nil {
		return invalid
	}
	slice := reflect.NewAt(p.goType, target).Elem()
	at, more := d.open(at, '[', ']')
	if !more {
		slice.Set(reflect.MakeSlice(p.goType, 0, 0))
	}
	for more {
		if header.length == header.capacity {
			// Growing is dear, so small items get room for several at once.
			slice.Grow(int(max(1, 256/max(p.element.size, 32))))
		}
		item := unsafe.Add(header.data, uintptr(header.length)*p.element.size)
		header.length++
		at, more = d.next(d.value(at, p.element, item), ']')
	}
	return at
}

func (d *decoder) any(at int, target *any) int {
	switch first := peek(d.text, at); first {
	case '"':
		var text string
		at = d.string(at, &text)
		*target = text
	case '{':
		var members map[string]any
		at = d.anyMap(at, &members)
		*target = members
	case '[':
		items, more := []any{}, false
		for at, more = d.open(at, '[', ']'); more; at, more = d.next(at, ']') {
			var item any
			at = d.any(at, &item)
			items = append(items, item)
		}
		*target = items
	case 't', 'f':
		at, *target = literalEnd(d.text, at), first == 't'
	case 'n':
		at = literalEnd(d.text, at)
	default:
		return d.number(at, target)
	}
	return at
}

func (d *decoder) number(at int, target *any) int {
	if !d.useNumber {
		var number float64
		at = d.float(at, &number)
		*target = number
		return at
	}
	end := numberEnd(d.text, at)
	if end != invalid {
		*target = json.Number(d.text[at:end])
	}
	return end
}

func (d *decoder) anyMap(at int, target *map[string]any) int {
	if *target != nil {
		return invalid
	}
	members, more := map[string]any{}, false
	for at, more = d.open(at, '{', '}'); more; at, more = d.next(at, '}') {
		var key string
		var value any
		at = d.any(valueStart(d.text, d.string(at, &key)), &value)
		members[key] = value
	}
	*target = members
	return at
}

func (d *decoder) stringMap(at int, target *map[string]string) int {
	if *target != nil {
		return invalid
	}
	members, more := map[string]string{}, false
	for at, more = d.open(at, '{', '}'); more; at, more = d.next(at, '}') {
		var key, value string
		at = d.string(valueStart(d.text, d.string(at, &key)), &value)
		members[key] = value
	}
	*target = members
	return at
}
