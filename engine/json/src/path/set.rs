//! Follows several paths at once, in the one pass that checks a text.
//!
//! Each segment of each path is a bit, and so is each path's end. A value is reached with the bits of the segments
//! that apply to it next. Following a segment is a shift by one.

use std::num::NonZeroUsize;

use super::{Path, Selector};
use crate::Json;
use crate::scan;

type Segments = u64;

/// There is a call for each level.
const MAX_DEPTH: usize = 32;
/// Names from this length on share a set in `by_length`.
const LONG_NAME: usize = 31;

/// Paths of names, `*` and `..`, each with a tag.
pub struct PathSet<T> {
    /// For each bit.
    places: Vec<Place<T>>,
    starts: Segments,
    ends: Segments,
    names: Segments,
    wildcards: Segments,
    descendants: Segments,
    /// The `names`, by their length.
    by_length: [Segments; LONG_NAME + 1],
}

enum Place<T> {
    Name { head: u64, name: String },
    Wildcard,
    End(T),
}

#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub value: Json<'a>,
    /// Where its key starts, or an item itself.
    pub start: usize,
}

impl<T: Copy> PathSet<T> {
    /// `None` if one has another kind of segment or none at all, or if they are too many.
    pub fn new<'p>(paths: impl IntoIterator<Item = (&'p Path, T)>) -> Option<Self> {
        let mut set = Self {
            places: Vec::new(),
            starts: 0,
            ends: 0,
            names: 0,
            wildcards: 0,
            descendants: 0,
            by_length: [0; _],
        };
        for (path, tag) in paths {
            set.starts |= set.next_bit().filter(|_| !path.is_root())?;
            for segment in &path.0 {
                let bit = set.next_bit()?;
                set.descendants |= if segment.is_descendant { bit } else { 0 };
                match &segment.selectors[..] {
                    [Selector::Name(name)] => {
                        set.names |= bit;
                        set.by_length[name.len().min(LONG_NAME)] |= bit;
                        set.places.push(Place::Name {
                            head: head(name.as_bytes()),
                            name: name.clone(),
                        });
                    }
                    [Selector::Wildcard] => {
                        set.wildcards |= bit;
                        set.places.push(Place::Wildcard);
                    }
                    _ => return None,
                }
            }
            set.ends |= set.next_bit()?;
            set.places.push(Place::End(tag));
        }
        Some(set)
    }

    fn next_bit(&self) -> Option<Segments> {
        Segments::checked_shl(1, self.places.len() as u32)
    }

    /// Visits what [`Path::find_widely`] finds, by where it starts and then in the order of the paths.
    ///
    /// Gives up if a visit does, and unless `text` is valid JSON without whitespace, escapes in keys or deep
    /// nesting. It may have made some visits by then.
    pub fn find_widely<'a>(
        &self,
        text: &'a str,
        visit: impl FnMut(T, Found<'a>) -> Option<()>,
    ) -> Option<()> {
        let mut pass = Pass {
            set: self,
            text,
            visit,
        };
        (pass.value(0, self.starts, 0)? == text.len()).then_some(())
    }

    /// A name passes through an array to its items.
    #[inline(always)]
    fn for_items(&self, segments: Segments) -> Segments {
        segments & (self.names | self.descendants) | (segments & self.wildcards) << 1
    }

    #[inline(always)]
    fn for_member(&self, segments: Segments, key: &[u8]) -> Segments {
        let mut followed = segments & self.wildcards;
        for bit in bits(segments & self.by_length[key.len().min(LONG_NAME)]) {
            if let Place::Name { head: own, name } = &self.places[bit]
                && *own == head(key)
                && (key.len() <= size_of::<u64>() || name.as_bytes() == key)
            {
                followed |= 1 << bit;
            }
        }
        segments & self.descendants | followed << 1
    }
}

/// Its methods take the place where something starts, and return the place after it.
struct Pass<'s, 'a, T, V> {
    set: &'s PathSet<T>,
    text: &'a str,
    visit: V,
}

impl<'a, T: Copy, V: FnMut(T, Found<'a>) -> Option<()>> Pass<'_, 'a, T, V> {
    #[inline(always)]
    fn value(&mut self, at: usize, segments: Segments, depth: usize) -> Option<usize> {
        match self.text.as_bytes().get(at)? {
            b'"' => scan::end_of_string(self.text, at),
            b'{' => self.object(at, segments, depth + 1).map(usize::from),
            b'[' => self.array(at, segments, depth + 1).map(usize::from),
            _ => scan::end_of_scalar(self.text, at),
        }
    }

    /// This and `array` give their result in a register.
    #[inline(never)]
    fn object(&mut self, mut at: usize, segments: Segments, depth: usize) -> Option<NonZeroUsize> {
        let bytes = self.text.as_bytes();
        if depth > MAX_DEPTH || *bytes.get(at + 1)? == b'}' {
            return NonZeroUsize::new(at + 2).filter(|_| depth <= MAX_DEPTH);
        }
        loop {
            let key_end = scan::end_of_plain(bytes, at + 2);
            if *bytes.get(at + 1)? != b'"' || !bytes.get(key_end..)?.starts_with(b"\":") {
                return None;
            }
            let own = self.set.for_member(segments, &bytes[at + 2..key_end]);
            at = self.child(at + 1, key_end + 2, own, depth)?;
            match bytes.get(at)? {
                b',' => {}
                b'}' => return NonZeroUsize::new(at + 1),
                _ => return None,
            }
        }
    }

    #[inline(never)]
    fn array(&mut self, mut at: usize, segments: Segments, depth: usize) -> Option<NonZeroUsize> {
        let bytes = self.text.as_bytes();
        if depth > MAX_DEPTH || *bytes.get(at + 1)? == b']' {
            return NonZeroUsize::new(at + 2).filter(|_| depth <= MAX_DEPTH);
        }
        let segments = self.set.for_items(segments);
        loop {
            at = self.child(at + 1, at + 1, segments, depth)?;
            match bytes.get(at)? {
                b',' => {}
                b']' => return NonZeroUsize::new(at + 1),
                _ => return None,
            }
        }
    }

    #[inline(always)]
    fn child(
        &mut self,
        start: usize,
        at: usize,
        segments: Segments,
        depth: usize,
    ) -> Option<usize> {
        let ends = segments & self.set.ends;
        // What is found must be visited before what it holds.
        let end = self.value(at, if ends == 0 { segments } else { 0 }, depth)?;
        if ends != 0 {
            let value = Json {
                source: self.text,
                start: at,
                end,
                entries: &[],
            };
            for bit in bits(ends) {
                if let Place::End(tag) = self.set.places[bit] {
                    (self.visit)(tag, Found { value, start })?;
                }
            }
            if segments != ends {
                self.look_inside(at, segments ^ ends, depth)?;
            }
        }
        Some(end)
    }

    #[inline(never)]
    fn look_inside(&mut self, at: usize, segments: Segments, depth: usize) -> Option<usize> {
        self.value(at, segments, depth)
    }
}

#[inline(always)]
fn bits(mut set: Segments) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(bit)
    })
}

/// Tells apart any two names of one length up to eight. Under fuel, a loop over the bytes takes several times as long.
#[inline(always)]
fn head(name: &[u8]) -> u64 {
    if let Some(&first) = name.first_chunk() {
        u64::from_le_bytes(first)
    } else if let Some((&first, &last)) = name.first_chunk().zip(name.last_chunk()) {
        u64::from(u32::from_le_bytes(first)) << 32 | u64::from(u32::from_le_bytes(last))
    } else if let Some((&first, &last)) = name.first().zip(name.last()) {
        u32::from_le_bytes([first, name[name.len() / 2], last, 0]).into()
    } else {
        0
    }
}
