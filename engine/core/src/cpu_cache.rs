//! Asks the CPU for memory shortly before it is needed.
//!
//! A message moves between threads, and waits behind megabytes of others. So each step finds it outside the core's
//! cache, and would wait for it line by line.

const LINE: usize = 64;
/// Further into a value, the CPU has noticed by itself.
const MAX_BYTES: usize = 2 << 10;

/// How many items before its turn a loop asks for one.
pub const AHEAD: usize = 4;

#[inline(always)]
pub fn load<T: ?Sized>(value: &T) {
    load_at(std::ptr::from_ref(value).cast(), size_of_val(value));
}

/// It is only a hint, so any address will do.
#[inline(always)]
pub fn load_at(start: *const u8, length: usize) {
    let skipped = start.addr() % LINE;
    let first = start.wrapping_sub(skipped);
    for line in 0..(skipped + length.min(MAX_BYTES)).div_ceil(LINE) {
        branches::prefetch_read_data::<_, 0>(first.wrapping_add(line * LINE));
    }
}
