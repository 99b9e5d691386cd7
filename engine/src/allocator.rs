//! The binary's allocator: mimalloc for small blocks, and the C library's for the rest.
//!
//! Small ones are often allocated on one thread and freed on another, which mimalloc does cheaply. For
//! larger ones it keeps megabytes for each size and thread, while the C library joins what is free.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

/// The most that mimalloc keeps in its small pages.
const MAX_SMALL: usize = 10 << 10;
/// `mi_option_purge_delay`, for which the bindings have no name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
/// About what a busy consumer's fetch responses take at one time.
const WORKING_SET: usize = 8 << 20;

pub struct Allocator;

/// Sets how much freed memory is kept. What is given back at once is faulted in again for every batch.
///
/// # Safety
/// No other thread has started yet.
pub unsafe fn configure() {
    // mimalloc's default is a second, which adds to a busy node's peak.
    // SAFETY: the caller says that nothing reads the option meanwhile.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, 100) }
    // glibc leaves twice its largest freed mapping at the top of a heap: see mallopt(3). Setting the
    // threshold outright would stop it from growing with larger responses.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(WORKING_SET)));
}

/// glibc keeps a heap for each thread, and by itself returns only the top of each. Without this, every
/// broker thread of librdkafka would hold on to the most that any backlog ever took on it.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) async fn keep_trimmed() {
    const TRIM_EVERY: std::time::Duration = std::time::Duration::from_secs(10);
    unsafe extern "C" {
        safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
    }
    loop {
        tokio::time::sleep(TRIM_EVERY).await;
        let _ = tokio::task::spawn_blocking(|| malloc_trim(0)).await;
    }
}

#[inline(always)]
fn is_small(size: usize) -> bool {
    size <= MAX_SMALL
}

#[inline(always)]
fn owner(size: usize) -> &'static dyn GlobalAlloc {
    if is_small(size) { &MiMalloc } else { &System }
}

// SAFETY: a block's size, which each call is given, says whose it is. A block that outgrows its owner is moved.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { owner(layout.size()).alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { owner(layout.size()).alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { owner(layout.size()).dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above. The caller promises that the new size is valid for this alignment.
        unsafe {
            if is_small(layout.size()) == is_small(size) {
                return owner(size).realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[test]
fn a_block_keeps_its_bytes_as_it_grows_and_shrinks_from_one_owner_to_the_other() {
    let pattern = Vec::from_iter((0..1 << 20).map(|place| (place % 251) as u8));
    let layout = |size| Layout::array::<u8>(size).unwrap();
    let mut size = 1;
    // SAFETY: each call has the block's present size, and only bytes that were written are read.
    unsafe {
        let mut block = Allocator.alloc_zeroed(layout(size));
        for next in [
            MAX_SMALL,
            MAX_SMALL + 1,
            1 << 20,
            MAX_SMALL + 1,
            MAX_SMALL,
            1,
        ] {
            block = Allocator.realloc(block, layout(size), next);
            let kept = size.min(next);
            assert_eq!(std::slice::from_raw_parts(block, kept), &pattern[..kept]);
            block.copy_from(pattern.as_ptr(), next);
            size = next;
        }
        Allocator.dealloc(block, layout(size));
    }
}
