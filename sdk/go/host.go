package wasmill

import (
	"fmt"
	"log/slog"
	"strings"
	"unicode/utf8"

	"wasmill/internal/host"
)

// Level is the importance of a log line.
type Level = slog.Level

// The engine's levels. Any other counts as the nearest one below it, or else as LevelDebug.
const (
	LevelDebug = slog.LevelDebug
	LevelInfo  = slog.LevelInfo
	LevelWarn  = slog.LevelWarn
	LevelError = slog.LevelError
)

// Log writes to the engine's log, tagged with the subscription and the present message.
// It formats its arguments as [fmt.Sprintf] does.
func Log(level Level, format string, args ...any) {
	host.Log(level, validUTF8(fmt.Sprintf(format, args...)))
}

// Count adds to a counter that the engine serves as wasmill_handler_count_total{name="..."}.
//
// A subscription can have 100 names, each of up to 64 ASCII letters, digits, spaces and "._-:/$*[]".
func Count(name string, amount uint64) {
	host.Count(validUTF8(name), amount)
}

// validUTF8 is for each string that goes to the engine: Go allows any bytes, but the canonical ABI traps on them.
func validUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
