package fastjson

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"unsafe"
)

// A function named for the end of something takes the index of its first byte, and returns the index
// after its last, or invalid.
const invalid = -1

// maxNesting is the limit of encoding/json.
const maxNesting = 10000

// Multiplying by eachByte repeats a byte in all eight of a word.
const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// word returns the eight bytes at an index, which the caller has checked are there.
func word(text []byte, at int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(text)), at))[:])
}

// specials marks the quotes, backslashes and control characters of a word. Only the first mark is reliable.
func specials(w uint64) uint64 {
	// Flipping one bit makes the quote 0x20, just above the control characters, so one subtraction finds both.
	return ((w ^ 0x02*eachByte - 0x21*eachByte) | (w ^ '\\'*eachByte - eachByte)) &^ w & highBits
}

func isSpecial(b byte) bool { return b < ' ' || b == '"' || b == '\\' }

func isDigit(b byte) bool { return b-'0' < 10 }

// peek returns 0 at the end of the text.
func peek(text []byte, at int) byte {
	if uint(at) < uint(len(text)) {
		return text[at]
	}
	return 0
}

func skipSpace(text []byte, at int) int {
	for ; uint(at) < uint(len(text)); at++ {
		if b := text[at]; b > ' ' || b != ' ' && b != '\n' && b != '\t' && b != '\r' {
			break
		}
	}
	return at
}

func skipDigits(text []byte, at int) int {
	for uint(at) < uint(len(text)) && isDigit(text[at]) {
		at++
	}
	return at
}

// stringEnd also reports whether the string has an escape.
func stringEnd(text []byte, at int) (end int, escaped bool) {
	for at++; ; {
		// In WebAssembly a jump backwards costs as much as testing a word, so each turn tests two.
		for ; at+16 <= len(text); at += 16 {
			if marks := specials(word(text, at)); marks != 0 {
				at += bits.TrailingZeros64(marks) >> 3
				goto special
			}
			if marks := specials(word(text, at+8)); marks != 0 {
				at += 8 + bits.TrailingZeros64(marks)>>3
				goto special
			}
		}
		for at < len(text) && !isSpecial(text[at]) {
			at++
		}
	special:
		switch peek(text, at) {
		case '"':
			return at + 1, escaped
		case '\\':
			if at, escaped = escapeEnd(text, at), true; at != invalid {
				continue
			}
		}
		return invalid, false
	}
}

func escapeEnd(text []byte, at int) int {
	switch peek(text, at+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return at + 2
	case 'u':
		if codeUnit(text[at:]) != invalid {
			return at + 6
		}
	}
	return invalid
}

func numberEnd(text []byte, at int) int {
	if peek(text, at) == '-' {
		at++
	}
	switch first := peek(text, at); {
	case first == '0':
		at++
	case isDigit(first):
		at = skipDigits(text, at+1)
	default:
		return invalid
	}
	if peek(text, at) == '.' {
		if !isDigit(peek(text, at+1)) {
			return invalid
		}
		at = skipDigits(text, at+2)
	}
	if next := peek(text, at); next == 'e' || next == 'E' {
		if sign := peek(text, at+1); sign == '+' || sign == '-' {
			at++
		}
		if !isDigit(peek(text, at+1)) {
			return invalid
		}
		at = skipDigits(text, at+2)
	}
	return at
}

// literalEnd is for true, false and null.
func literalEnd(text []byte, at int) int {
	switch rest := text[at:]; {
	case len(rest) >= 4 && (string(rest[:4]) == "true" || string(rest[:4]) == "null"):
		return at + 4
	case len(rest) >= 5 && string(rest[:5]) == "false":
		return at + 5
	}
	return invalid
}

// valueStart goes from the end of a key, over the colon, to the value.
func valueStart(text []byte, at int) int {
	if at = skipSpace(text, at); peek(text, at) != ':' {
		return invalid
	}
	return skipSpace(text, at+1)
}

// valueEnd checks a value that lies within depth objects and arrays. It does not recurse, so no nesting
// can overflow the call stack.
func valueEnd(text []byte, at, depth int) int {
	// The closing bracket of each object and array that is open.
	closers := make([]byte, 0, 32)
	for inObject := false; ; {
		if inObject {
			if peek(text, at) != '"' {
				return invalid
			}
			at, _ = stringEnd(text, at)
			if at = skipSpace(text, at); peek(text, at) != ':' {
				return invalid
			}
			at = skipSpace(text, at+1)
		}
		switch first := peek(text, at); {
		case first == '"':
			at, _ = stringEnd(text, at)
		case first == '{' || first == '[':
			if depth+len(closers) >= maxNesting {
				return invalid
			}
			closer := first + ('}' - '{')
			if at = skipSpace(text, at+1); peek(text, at) != closer {
				closers, inObject = append(closers, closer), first == '{'
				continue
			}
			at++
		case first > '9':
			at = literalEnd(text, at)
		default:
			at = numberEnd(text, at)
		}
		for {
			if len(closers) == 0 {
				return at
			}
			closer := closers[len(closers)-1]
			at = skipSpace(text, at)
			next := peek(text, at)
			if next == ',' {
				at, inObject = skipSpace(text, at+1), closer == '}'
				break
			}
			if next != closer {
				return invalid
			}
			at, closers = at+1, closers[:len(closers)-1]
		}
	}
}

// Member is one key and value of an object.
type Member struct {
	// Name is the key without its quotes and escapes.
	Name []byte
	// Key and Value are as they were written.
	Key, Value []byte
}

// Members splits an object, and checks all of it. It declines only what is not a valid JSON object.
func Members(text []byte) (members []Member, ok bool) {
	at := skipSpace(text, 0)
	if peek(text, at) != '{' {
		return nil, false
	}
	members = make([]Member, 0, 8)
	at = skipSpace(text, at+1)
	for more := peek(text, at) != '}'; more; {
		if peek(text, at) != '"' {
			return nil, false
		}
		keyEnd, escaped := stringEnd(text, at)
		start := valueStart(text, keyEnd)
		end := valueEnd(text, start, 1)
		if end == invalid {
			return nil, false
		}
		name := text[at+1 : keyEnd-1]
		if escaped {
			name = unescape(name)
		}
		members = append(members, Member{name, text[at:keyEnd], text[start:end]})
		at = skipSpace(text, end)
		if more = peek(text, at) == ','; more {
			at = skipSpace(text, at+1)
		}
	}
	return members, peek(text, at) == '}' && skipSpace(text, at+1) == len(text)
}

// Numbers yields each number of a JSON text, except for integers so short that any float64 keeps them.
// If the text is not JSON, what it yields means nothing.
func Numbers(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for at := 0; uint(at) < uint(len(text)); {
			switch first := text[at]; {
			case first == '"':
				at, _ = stringEnd(text, at)
			case first == '-' || isDigit(first):
				integerEnd := skipDigits(text, at+1)
				if next := peek(text, integerEnd); integerEnd-at < 16 && next != '.' && next != 'e' && next != 'E' {
					at = integerEnd
					continue
				}
				end := numberEnd(text, at)
				if end == invalid || !yield(text[at:end]) {
					return
				}
				at = end
			default:
				at++
			}
		}
	}
}
