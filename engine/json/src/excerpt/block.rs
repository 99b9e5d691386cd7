//! A piece of text that is looked at all at once. Each answer is a mask, with a bit for each byte.
//!
//! Only code that is inlined gets the instructions that were chosen for this CPU.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

pub const BLOCK: usize = 64;

#[derive(Clone, Copy)]
pub struct Block<S: Simd>(u8x64<S>);

impl<S: Simd> Block<S> {
    #[inline(always)]
    pub fn new(simd: S, bytes: &[u8; BLOCK]) -> Self {
        Self(u8x64::from_slice(simd, bytes))
    }

    #[inline(always)]
    pub fn find(self, wanted: u8) -> u64 {
        self.0.simd_eq(wanted).to_bitmask()
    }

    #[inline(always)]
    pub fn digits(self) -> u64 {
        (self.0 - b'0').simd_le(9).to_bitmask()
    }

    #[inline(always)]
    pub fn controls(self) -> u64 {
        self.0.simd_lt(b' ').to_bitmask()
    }

    /// Spaces and control characters.
    #[inline(always)]
    pub fn blanks(self) -> u64 {
        self.0.simd_le(b' ').to_bitmask()
    }

    /// In ASCII, a curly bracket is a square one with one more bit.
    #[inline(always)]
    pub fn brackets(self) -> u64 {
        let curly = self.0 | 0x20;
        (curly.simd_eq(b'{') | curly.simd_eq(b'}')).to_bitmask()
    }
}

/// The places of a mask's bits, from the lowest.
#[inline(always)]
pub fn places(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(place)
    })
}

/// The bytes from the first mark up to the second, from the third up to the fourth, and so on.
#[inline(always)]
pub fn between(mut marks: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        marks ^= marks << shift;
    }
    marks
}

#[inline(always)]
pub fn all_if(is_so: bool) -> u64 {
    u64::from(is_so).wrapping_neg()
}

/// Finds what follows certain bytes, also where that is in the next block.
#[derive(Default)]
pub struct Follower {
    pub is_pending: bool,
}

impl Follower {
    /// For each of the `marks`, the next byte that is not `skipped`. No mark is itself skipped.
    #[inline(always)]
    pub fn after(&mut self, marks: u64, skipped: u64) -> u64 {
        // A bit that is added to a run of ones is carried to its end.
        let (carried, runs_on) = skipped.overflowing_add(marks << 1 | u64::from(self.is_pending));
        self.is_pending = runs_on | (marks >> (BLOCK - 1) == 1);
        carried & !skipped
    }
}
