package fastjson

import (
	"bytes"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
)

// A backslash and a letter of the first stand for the character at the same place in the second.
const (
	escapeLetters     = `"\/bfnrt`
	escapedCharacters = "\"\\/\b\f\n\r\t"
)

const hexDigits = "0123456789abcdef"

// codeUnit reads the \uXXXX with which a text starts, or else returns invalid.
func codeUnit(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return invalid
	}
	var unit rune
	for _, digit := range text[2:6] {
		switch lower := digit | 0x20; {
		case isDigit(digit):
			unit = unit<<4 | rune(digit-'0')
		case 'a' <= lower && lower <= 'f':
			unit = unit<<4 | rune(lower-'a'+10)
		default:
			return invalid
		}
	}
	return unit
}

// unescape takes what lies between the quotes of a valid string. Half of a surrogate pair becomes U+FFFD.
func unescape(text []byte) []byte {
	plain := make([]byte, 0, len(text))
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return append(plain, text...)
		}
		plain, text = append(plain, text[:at]...), text[at:]
		if text[1] != 'u' {
			plain, text = append(plain, escapedCharacters[strings.IndexByte(escapeLetters, text[1])]), text[2:]
			continue
		}
		character := codeUnit(text)
		text = text[6:]
		if pair := utf16.DecodeRune(character, codeUnit(text)); pair != utf8.RuneError {
			character, text = pair, text[6:]
		}
		plain = utf8.AppendRune(plain, character)
	}
}

// bytesOf returns bytes that must not be changed.
func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// stringOf takes bytes that will not change while the string is in use.
func stringOf(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// skipPlain skips the ASCII that needs no escape.
func skipPlain(text []byte, at int) int {
	for ; at+16 <= len(text); at += 16 {
		if first, second := word(text, at), word(text, at+8); specials(first)|specials(second)|(first|second)&highBits != 0 {
			break
		}
	}
	for ; at+8 <= len(text); at += 8 {
		w := word(text, at)
		if marks := specials(w) | w&highBits; marks != 0 {
			return at + bits.TrailingZeros64(marks)>>3
		}
	}
	// The last word overlaps what was tested before, and usually saves testing the rest byte by byte.
	if len(text) >= 8 {
		if w := word(text, len(text)-8); specials(w)|w&highBits == 0 {
			return len(text)
		}
	}
	for at < len(text) && text[at] < utf8.RuneSelf && !isSpecial(text[at]) {
		at++
	}
	return at
}

// string declines text that is not UTF-8.
func (e *encoder) string(value string) bool {
	text := bytesOf(value)
	e.text = append(e.text, '"')
	written := 0
	for at := skipPlain(text, 0); at < len(text); at = skipPlain(text, at) {
		character, size := utf8.DecodeRune(text[at:])
		if character == utf8.RuneError && size == 1 {
			return false
		}
		// JavaScript once took these two for line breaks, so encoding/json escapes them.
		if size == 1 || character == '\u2028' || character == '\u2029' {
			e.text = appendEscape(append(e.text, text[written:at]...), character)
			written = at + size
		}
		at += size
	}
	e.text = append(e.text, text[written:]...)
	e.text = append(e.text, '"')
	return true
}

func appendEscape(text []byte, c rune) []byte {
	if index := strings.IndexRune(escapedCharacters, c); index >= 0 {
		return append(text, '\\', escapeLetters[index])
	}
	return append(text, '\\', 'u', hexDigits[c>>12], hexDigits[c>>8&15], hexDigits[c>>4&15], hexDigits[c&15])
}
