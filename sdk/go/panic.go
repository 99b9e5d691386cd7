package wasmill

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

// The engine shows 2 KiB of a crash's report. The runtime's own report has no bound and starts with the
// message, which a deep stack would push out of sight.
const (
	maxReport       = 2000
	maxPanicMessage = 1200
)

// panicReport describes a panic and where it began. Call it from the deferred function that recovered.
func panicReport(value any) string {
	message := fmt.Sprint(value)
	if len(message) > maxPanicMessage {
		message = message[:maxPanicMessage] + "..."
	}
	report := "panic: " + validUTF8(message) + "\n"

	var callers [32]uintptr
	// Leaves out Callers, this function and the deferred one.
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasPrefix(frame.Function, "runtime.") {
			continue
		}
		line := fmt.Sprintf("  %s (%s:%d)\n", frame.Function, path.Base(frame.File), frame.Line)
		if isEntry(frame) || len(report)+len(line) > maxReport {
			break
		}
		report += line
	}
	return report
}

// isEntry reports whether a frame is the SDK's own, from below the handler. The Register functions
// are never inlined, so that their closures keep those names.
func isEntry(frame runtime.Frame) bool {
	return strings.HasPrefix(frame.Function, "wasmill.export") || strings.HasPrefix(frame.Function, "wasmill.Register")
}
