//! Keeps small blocks that were freed, for the next message.
//!
//! A handler asks for much the same blocks in each call. Under fuel, the C library's allocator takes
//! several times as long to find one as a list for each size does.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

/// The C library's blocks are multiples of this, with its header. A list takes all sizes that get the same one.
const STEP: usize = 16;
const HEADER: usize = 4;
const MAX_SIZE: usize = 128 * STEP - HEADER;
/// For each size. All lists together then hold at most 1 MiB.
const MAX_LIST_BYTES: u32 = 8 << 10;

/// What a block holds while it is in a list. It fits the smallest, also in a test on a 64-bit host.
#[repr(C, packed(4))]
struct Spare {
    next: *mut Spare,
    /// Those of the list from here on.
    bytes: u32,
}

struct Allocator([Cell<*mut Spare>; MAX_SIZE.div_ceil(STEP) + 1]);

#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ALLOCATOR: Allocator = Allocator::new();

// SAFETY: a handler has one thread.
#[cfg(all(target_arch = "wasm32", not(target_feature = "atomics")))]
unsafe impl Sync for Allocator {}

impl Allocator {
    const fn new() -> Self {
        Self([const { Cell::new(null_mut()) }; _])
    }

    /// The list for such a block, and how the C library is asked for one. `None` if it is too large.
    #[inline(always)]
    fn list(&self, layout: Layout) -> Option<(&Cell<*mut Spare>, Layout)> {
        let steps = (layout.size() + HEADER).div_ceil(STEP);
        let list = self.0.get(steps).filter(|_| layout.align() <= 8)?;
        Some((
            list,
            Layout::from_size_align(steps * STEP - HEADER, 8).ok()?,
        ))
    }
}

// SAFETY: each block is from the C library, with the size of its list or else as it was asked for.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the size is not zero, and a list holds only blocks that begin with a `Spare`.
        unsafe {
            match self.list(layout) {
                None => System.alloc(layout),
                Some((list, rounded)) if list.get().is_null() => System.alloc(rounded),
                Some((list, _)) => list.replace((*list.get()).next).cast(),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is ours again, and one that has a list is large enough for a `Spare`.
        unsafe {
            let Some((list, rounded)) = self.list(layout) else {
                return System.dealloc(block, layout);
            };
            let next = list.get();
            let bytes = rounded.size() as u32 + next.as_ref().map_or(0, |next| next.bytes);
            if bytes > MAX_LIST_BYTES {
                return System.dealloc(block, rounded);
            }
            list.set(block.cast());
            list.get().write(Spare { next, bytes });
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the new size is valid for this alignment.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            match [layout, wanted].map(|each| self.list(each).map(|(_, rounded)| rounded)) {
                [None, None] => return System.realloc(block, layout, size),
                [old, new] if old == new => return block,
                _ => {}
            }
            let moved = self.alloc(wanted);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[test]
fn blocks_keep_their_bytes_and_alignment_and_a_list_keeps_to_its_limit() {
    let allocator = Allocator::new();
    let sizes = [
        1,
        STEP - HEADER,
        STEP,
        MAX_SIZE,
        MAX_SIZE + 1,
        9000,
        MAX_SIZE,
        2,
    ];
    for align in [1, 8, 64] {
        let layout = |size| Layout::from_size_align(size, align).unwrap();
        // SAFETY: each call has the block's present size, and only bytes that were written are read.
        unsafe {
            let mut blocks = [(); 20].map(|()| allocator.alloc_zeroed(layout(1)));
            for (&old, &new) in sizes.iter().zip(&sizes[1..]) {
                for (mark, block) in (1..).zip(&blocks) {
                    block.write_bytes(mark, old);
                }
                for (mark, block) in (1..).zip(&mut blocks) {
                    *block = allocator.realloc(*block, layout(old), new);
                    let kept = std::slice::from_raw_parts(*block, old.min(new));
                    assert!(kept.iter().all(|&byte| byte == mark));
                    assert_eq!(block.addr() % align, 0);
                }
            }
            for block in blocks {
                allocator.dealloc(block, layout(2));
            }
            let (largest, _) = allocator.list(Layout::new::<[u8; MAX_SIZE]>()).unwrap();
            assert_eq!({ (*largest.get()).bytes }, 4 * MAX_SIZE as u32);
        }
    }
}
