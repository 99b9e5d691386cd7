//! The arrays and objects that are open.

use super::block::{BLOCK, all_if, places};

pub struct Nesting {
    /// A leading 1, and then a bit for each open container: 1 for an object, and 0 for an array.
    stack: u64,
}

/// Masks for one block. An opening bracket is in what it opens.
pub struct Containers {
    pub opens: u64,
    pub in_objects: u64,
    /// The bytes directly inside the top-level object.
    pub outermost: u64,
}

impl Nesting {
    pub fn new() -> Self {
        Self { stack: 1 }
    }

    /// The text ends `left` bytes after the block's start, and so must the outermost.
    #[inline(always)]
    pub fn follow(
        &mut self,
        block: &[u8; BLOCK],
        brackets: u64,
        left: usize,
    ) -> Option<Containers> {
        let mut opens = 0;
        let mut in_objects = all_if(self.is_in_object());
        let mut outermost = all_if(self.is_outermost());
        for place in places(brackets) {
            let bracket = block[place];
            let is_curly = bracket & 0x20 != 0;
            if bracket | 0x20 == b'{' {
                opens |= 1 << place;
                self.stack = self.stack << 1 | u64::from(is_curly);
                if self.stack.leading_zeros() == 0 {
                    return None;
                }
            } else if self.is_in_object() != is_curly || (self.is_outermost() && place + 1 != left)
            {
                return None;
            } else {
                self.stack >>= 1;
            }
            let from_here = u64::MAX << place;
            in_objects ^= (in_objects ^ all_if(self.is_in_object())) & from_here;
            outermost ^= (outermost ^ all_if(self.is_outermost())) & from_here;
        }
        Some(Containers {
            opens,
            in_objects,
            outermost,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.stack == 1
    }

    #[inline(always)]
    fn is_in_object(&self) -> bool {
        self.stack & 1 == 1
    }

    #[inline(always)]
    fn is_outermost(&self) -> bool {
        self.stack < 0b100
    }
}
