//! A map by offset, made for values that arrive in order and leave roughly so.

use std::collections::VecDeque;

use crate::{Offset, cpu_cache};

/// About as many values as leave at once, when Kafka answers for a lane's outputs.
const MAX_SPARES: usize = 2048;

/// With a box, a hole is small. Only a spare is empty.
type Holder<T> = Box<Option<T>>;

#[derive(Debug)]
struct Slot<T> {
    offset: Offset,
    bytes: usize,
    /// `None` is a hole: the value has left before an earlier one. The first slot is never one.
    holder: Option<Holder<T>>,
}

impl<T> Slot<T> {
    #[inline]
    fn value(&self) -> Option<&T> {
        self.holder.as_deref()?.as_ref()
    }

    #[inline]
    fn value_mut(&mut self) -> Option<&mut T> {
        self.holder.as_deref_mut()?.as_mut()
    }

    fn is_hole(&self) -> bool {
        self.holder.is_none()
    }
}

#[derive(Debug)]
pub(super) struct Window<T> {
    slots: VecDeque<Slot<T>>,
    /// The last to be emptied is likely still in the CPU's cache, which a new one is not.
    spares: Vec<Holder<T>>,
    live_bytes: usize,
    hole_bytes: usize,
}

impl<T> Window<T> {
    pub fn new() -> Self {
        Self {
            slots: VecDeque::new(),
            spares: Vec::new(),
            live_bytes: 0,
            hole_bytes: 0,
        }
    }

    pub fn first(&self) -> Option<Offset> {
        self.slots.front().map(|slot| slot.offset)
    }

    #[inline]
    pub fn get(&self, offset: Offset) -> Option<&T> {
        self.slots[self.find(offset).ok()?].value()
    }

    #[inline]
    pub fn get_mut(&mut self, offset: Offset) -> Option<&mut T> {
        let index = self.find(offset).ok()?;
        self.slots[index].value_mut()
    }

    /// It guesses the place, since a search would cost more than the hint saves.
    #[inline]
    pub fn load_into_cache(&self, offset: Offset) {
        let slot = self.guess(offset).map(|index| &self.slots[index]);
        if let Some(holder) = slot.and_then(|slot| slot.holder.as_deref()) {
            cpu_cache::load(holder);
        }
    }

    /// There must be no value at that offset yet.
    #[inline]
    pub fn insert(&mut self, offset: Offset, bytes: usize, value: T) {
        if let Some(later) = self.spares.iter().nth_back(2 * cpu_cache::AHEAD) {
            cpu_cache::load(&**later);
        }
        let mut holder = self.spares.pop().unwrap_or_default();
        *holder = Some(value);
        let slot = Slot {
            offset,
            bytes,
            holder: Some(holder),
        };
        self.live_bytes += bytes;
        if self.slots.back().is_none_or(|last| last.offset < offset) {
            return self.slots.push_back(slot);
        }
        match self.find(offset) {
            Ok(hole) => self.hole_bytes -= std::mem::replace(&mut self.slots[hole], slot).bytes,
            Err(index) => self.slots.insert(index, slot),
        }
    }

    #[inline]
    pub fn remove(&mut self, offset: Offset) -> Option<T> {
        let index = self.find(offset).ok()?;
        let slot = &mut self.slots[index];
        let mut holder = slot.holder.take()?;
        self.live_bytes -= slot.bytes;
        self.hole_bytes += slot.bytes;
        while let Some(hole) = self.slots.front().filter(|slot| slot.is_hole()) {
            self.hole_bytes -= hole.bytes;
            self.slots.pop_front();
        }
        let value = holder.take();
        if self.slots.is_empty() {
            self.spares = Vec::new();
        } else if self.spares.len() < MAX_SPARES {
            self.spares.push(holder);
        }
        value
    }

    pub fn iter(&self) -> impl Iterator<Item = (Offset, &T)> {
        self.slots
            .iter()
            .filter_map(|slot| Some((slot.offset, slot.value()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Offset, &mut T)> {
        self.slots
            .iter_mut()
            .filter_map(|slot| Some((slot.offset, slot.value_mut()?)))
    }

    /// Closes the holes once they stand for far more bytes than the values do. `straggler` is
    /// called for each value that a later one has left before.
    pub fn compact(&mut self, slack_bytes: usize, straggler: impl FnMut(&mut T)) {
        if self.hole_bytes <= 2 * self.live_bytes + slack_bytes {
            return;
        }
        let last_hole = self.slots.iter().rposition(Slot::is_hole);
        let overtaken = self.slots.iter_mut().take(last_hole.unwrap_or(0));
        overtaken.filter_map(Slot::value_mut).for_each(straggler);
        self.slots.retain(|slot| !slot.is_hole());
        self.hole_bytes = 0;
    }

    /// The place that an offset has if no gap follows it. Most logs have none, and closed holes are near the front.
    #[inline]
    fn guess(&self, offset: Offset) -> Option<usize> {
        let later = self.slots.back()?.offset.since(offset) as usize;
        (self.slots.len() - 1).checked_sub(later)
    }

    #[inline]
    fn find(&self, offset: Offset) -> Result<usize, usize> {
        match self.guess(offset) {
            Some(index) if self.is_at(index, offset) => Ok(index),
            _ => self.find_before_gaps(offset),
        }
    }

    #[inline(never)]
    fn find_before_gaps(&self, offset: Offset) -> Result<usize, usize> {
        let from_front = offset.since(self.first().ok_or(0_usize)?) as usize;
        if self.is_at(from_front, offset) {
            return Ok(from_front);
        }
        self.slots.binary_search_by_key(&offset, |slot| slot.offset)
    }

    #[inline]
    fn is_at(&self, index: usize, offset: Offset) -> bool {
        let slot = self.slots.get(index);
        slot.is_some_and(|slot| slot.offset == offset)
    }
}
