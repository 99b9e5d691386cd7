// Between state.c and what stands behind it.
#ifndef WASMILL_STATE_INTERNAL_H
#define WASMILL_STATE_INTERNAL_H

#include "internal.h"

// Room for `size` bytes, followed by a NUL. What the buffer held is lost.
char *wm_buffer_reserve(wm_buffer *buffer, size_t size);

// Calls the timer function, for a message that stands for a timer.
wm_result wm_handle_as_timer(const wm_message *message);

// From state_glue.c in WebAssembly, and from state_testing.c natively.
wm_bytes wm_host_get(wm_buffer *buffer, wm_bytes store, wm_bytes name);
void wm_host_put(wm_bytes store, wm_bytes name, wm_bytes value);
void wm_host_delete(wm_bytes store, wm_bytes name);
void wm_host_set_timer(wm_bytes name, wm_clock clock, int64_t at);
void wm_host_cancel_timer(wm_bytes name);
int64_t wm_host_now(wm_clock clock);
wm_bytes wm_host_lookup(wm_buffer *buffer, wm_bytes table, wm_bytes key);

// In WebAssembly: the next list that an import returns is put in this buffer. NULL undoes that.
void wm_host_result_in(wm_buffer *buffer);

// Natively: how testing.c drives the state in memory.
void wm_test_state_clear(void);
// Moves the clock on, and never back.
void wm_test_state_move_clock(int64_t time);
// Starts a call with the state of `key`, which may be absent, and must last until the call ends.
void wm_test_state_begin(wm_bytes key);
void wm_test_state_end(bool keep_changes);
// The earliest timer that is due, in the arena, as the engine would deliver it. False if there is none.
bool wm_test_state_next_due(wm_message *timer);

#endif
