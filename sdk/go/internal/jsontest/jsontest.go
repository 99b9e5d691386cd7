// Package jsontest makes random JSON texts for the SDK's own tests, rich in the cases that parsers get wrong.
package jsontest

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Source gives the same texts for the same seed.
type Source struct {
	*rand.Rand
	depth int
}

// New returns a source with this seed.
func New(seed uint64) *Source { return &Source{Rand: rand.New(rand.NewPCG(seed, seed))} }

// Pick returns one of the options.
func (s *Source) Pick(options ...string) string { return options[s.IntN(len(options))] }

// Value returns a value of any kind.
func (s *Source) Value() string {
	makers := []func() string{s.number, s.integer, s.string, s.literal, s.Object, func() string { return s.list('[', s.Value) }}
	return makers[s.IntN(len(makers))]()
}

// Object returns an object whose keys come from a small set, and mostly have one kind of value each.
func (s *Source) Object() string { return s.list('{', s.member) }

// SometimesDamaged now and then replaces, drops or cuts off characters. The result is still UTF-8.
func (s *Source) SometimesDamaged(text string) string {
	if s.IntN(4) > 0 {
		return s.space() + text + s.space()
	}
	characters := []rune(text)
	at := s.IntN(len(characters))
	rest := s.Pick(string(characters[at:]), string(characters[at+1:]), string(characters[at+1:]), "")
	return string(characters[:at]) + s.Pick("", "", ",", ":", `"`, `\`, "}", "]", "{", "[", "0", "-", ".", "e", "n", " ", "\n", "\x00", "\x1f") + rest
}

func (s *Source) member() string {
	var key, value string
	switch s.IntN(13) {
	case 0:
		key, value = s.Pick("A", "a", `\u0061`, "b"), fmt.Sprint(s.IntN(140))
	case 1:
		key, value = s.Pick("id", "ID", "count"), s.integer()
	case 2:
		key, value = s.Pick("sk", "\u017f\u212a", `\u017fK`, "a_key_of_over_16_bytes"), s.string()
	case 3:
		key, value = "price", s.number()
	case 4:
		key, value = "ok", s.literal()
	case 5:
		key, value = "items", s.list('[', s.Object)
	case 6:
		key, value = "list", s.list('[', func() string { return s.Pick("1", "-20", "null") })
	case 7:
		key, value = s.Pick("next", "map", "Inner"), s.Object()
	case 8:
		key, value = "tags", s.list('{', func() string { return s.string() + ":" + s.string() })
	case 9:
		key, value = "when", s.Pick(`"2024-02-29T01:02:03.04Z"`, `"2024-02-29T01:02:03+05:30"`, `"2023-02-29T01:02:03Z"`)
	default:
		key, value = s.Pick("any", "", "-", "Hidden", "hidden", "é", `\u00e9`, `\"`, `\ud800`), s.Value()
	}
	if s.IntN(10) == 0 {
		value = s.Pick("null", "null", s.Value())
	}
	return `"` + key + `"` + s.space() + ":" + s.space() + value
}

func (s *Source) list(opener byte, item func() string) string {
	s.depth++
	items := make([]string, s.IntN(max(1, 7-2*s.depth)+1)*min(1, max(0, 5-s.depth)))
	for i := range items {
		items[i] = s.space() + item() + s.space()
	}
	s.depth--
	return string(opener) + strings.Join(items, ",") + s.space() + string(opener+'}'-'{')
}

func (s *Source) space() string { return s.Pick("", "", "", "", "", "", " ", "\r\n\t") }

func (s *Source) literal() string { return s.Pick("true", "false", "null") }

func (s *Source) integer() string {
	return s.Pick("", "", "-") + s.Pick(
		fmt.Sprint(s.Uint64()>>s.IntN(64)), fmt.Sprint(s.IntN(1000)), "0", s.Pick("127", "128", "129", "4294967295", "4294967296"),
		s.Pick("9223372036854775807", "9223372036854775808", "18446744073709551615", "18446744073709551616", "89490200001234567890"),
	)
}

func (s *Source) number() string {
	return s.integer() + s.Pick("", ".0", ".90", ".0000001") + s.Pick("", "", "", "e2", "E-7", s.Pick("e+21", "e999"))
}

func (s *Source) string() string {
	text := ""
	for range s.IntN(4) {
		text += s.Pick(
			strings.Repeat("x", s.IntN(40)), " !#[]{},:<&>\x7f", "é€😀\u2028\u2029\ufffd", `\"\\\/`, `\b\f\n\r\t`,
			`\u0000\u001F\u00e9`, `\uD83D\ude00`, `\ud83d`, `\ude00`, `\\`,
		)
	}
	return `"` + text + `"`
}
