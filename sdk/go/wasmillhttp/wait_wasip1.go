package wasmillhttp

// Go's scheduler knows nothing of WASI's pollables, and a blocking import stops every goroutine. So the
// goroutines that wait take turns to block for all of them, and briefly, so that Go's timers still fire.

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"
)

const longestBlock = 10 * time.Millisecond

var (
	// waitLock guards the other two. A goroutine holds it while it blocks, so that no pollable is dropped meanwhile.
	waitLock sync.Mutex
	// awaited has the pollable of each goroutine that is in wait.
	awaited []handle
	// blocks counts the turns that have been taken.
	blocks uint64
)

// wait returns when the pollable is ready, or with an error when the context ends.
func wait(ctx context.Context, pollable handle) error {
	if ctx.Done() == nil && runtime.NumGoroutine() == 1 {
		pollableBlock(pollable)
		return nil
	}
	waitLock.Lock()
	defer waitLock.Unlock()
	awaited = append(awaited, pollable)
	defer func() { awaited = slices.DeleteFunc(awaited, func(other handle) bool { return other == pollable }) }()

	for !pollableReady(pollable) {
		seen := blocks
		waitLock.Unlock()
		runtime.Gosched()
		waitLock.Lock()
		if err := ctx.Err(); err != nil {
			return err
		}
		// If another goroutine has had a turn meanwhile, this one looks at its own pollable first.
		if blocks == seen {
			blocks++
			blockForAny(ctx)
		}
	}
	return nil
}

func blockForAny(ctx context.Context) {
	limit := longestBlock
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, max(time.Until(deadline), 0))
	}
	timer := subscribeDuration(uint64(limit))
	defer dropPollable(timer)
	pollables := append(slices.Clip(awaited), timer)
	call(func(result unsafe.Pointer) { poll(&pollables[0], uint32(len(pollables)), result) })
}
