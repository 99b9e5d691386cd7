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
    lines(start, length).for_each(branches::prefetch_read_data::<_, 0>);
}

/// Asks for memory to write to. Another core must first give up its copy, and the next atomic would wait for that.
#[inline(always)]
pub fn claim_at(start: *const u8, length: usize) {
    lines(start, length).for_each(branches::prefetch_write_data::<_, 0>);
}

/// Claims the place of an item that will soon be pushed onto the list that now ends in `last`.
#[inline(always)]
pub fn claim_after<T>(last: &T) {
    let later = std::ptr::from_ref(last).wrapping_add(2 * AHEAD);
    claim_at(later.cast(), size_of::<T>());
}

#[inline(always)]
fn lines(start: *const u8, length: usize) -> impl Iterator<Item = *const u8> {
    let skipped = start.addr() % LINE;
    let first = start.wrapping_sub(skipped);
    let count = (skipped + length.min(MAX_BYTES)).div_ceil(LINE);
    (0..count).map(move |line| first.wrapping_add(line * LINE))
}
