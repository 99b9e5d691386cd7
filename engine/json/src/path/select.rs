//! Follows a path's segments through a document.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Segment, Selector, Slice};
use crate::{Json, Kind, TooDeep};

const USUAL_NODES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Standard,
    /// See [`Path::find_widely`](super::Path::find_widely).
    Wide,
}

/// What `$` stands for in one search.
pub(super) struct Root<'a> {
    pub document: Json<'a>,
    /// What each of the filters' queries from `$` has found, by its address. Otherwise the document
    /// would be read again for every item that is tested.
    pub found: RefCell<BTreeMap<usize, Rc<[Json<'a>]>>>,
}

#[derive(Clone, Copy)]
pub(super) struct Search<'r, 'a> {
    pub root: &'r Root<'a>,
    pub reach: Reach,
}

impl<'a> Search<'_, 'a> {
    pub fn follow(
        self,
        mut segments: &[Segment],
        mut start: Json<'a>,
    ) -> Result<Vec<Json<'a>>, TooDeep> {
        // Most paths are names that each find one value, which takes no list.
        while let Some((segment, rest)) = segments.split_first()
            && let Some(name) = segment.only_name()
            && start.kind() != Kind::Array
        {
            let mut count = 0;
            let mut last = start;
            start.for_each_named(name, |value| {
                count += 1;
                last = value;
            });
            match count {
                0 => return Ok(Vec::new()),
                1 => (segments, start) = (rest, last),
                _ => break,
            }
        }
        let mut nodes = Vec::with_capacity(if segments.is_empty() { 1 } else { USUAL_NODES });
        nodes.push(start);
        for segment in segments {
            let count = nodes.len();
            for index in 0..count {
                match (segment.only_name(), nodes[index]) {
                    (Some(name), node) if node.kind() != Kind::Array => {
                        self.select_member(name, node, &mut nodes)
                    }
                    (_, node) => self.apply(segment, node, 0, &mut nodes)?,
                }
            }
            nodes.drain(..count);
        }
        Ok(nodes)
    }

    fn apply(
        self,
        segment: &Segment,
        node: Json<'a>,
        depth: usize,
        found: &mut Vec<Json<'a>>,
    ) -> Result<(), TooDeep> {
        for selector in &segment.selectors {
            match selector {
                // The descent below reaches an array's items anyway.
                Selector::Name(_) if segment.is_descendant && node.kind() == Kind::Array => {}
                Selector::Name(name) => self.select_name(name, node, depth, found)?,
                Selector::Wildcard if node.kind() == Kind::Array => found.extend(node.items()),
                Selector::Wildcard => found.extend(self.children(node)),
                Selector::Index(index) => found.extend(item_at(node, *index)),
                Selector::Slice(slice) => slice.select(node, found),
                Selector::Filter(expression) => {
                    for child in self.children(node) {
                        if expression.holds(self.root, child)? {
                            found.push(child);
                        }
                    }
                }
            }
        }
        if segment.is_descendant {
            for child in self.children(node) {
                self.apply(segment, child, TooDeep::descend(depth)?, found)?;
            }
        }
        Ok(())
    }

    fn select_name(
        self,
        name: &str,
        node: Json<'a>,
        depth: usize,
        found: &mut Vec<Json<'a>>,
    ) -> Result<(), TooDeep> {
        self.select_member(name, node, found);
        if self.reach == Reach::Wide {
            for item in node.items() {
                self.select_name(name, item, TooDeep::descend(depth)?, found)?;
            }
        }
        Ok(())
    }

    /// Most segments are just this. Under fuel, a call costs as much as it does.
    #[inline(always)]
    fn select_member(self, name: &str, node: Json<'a>, found: &mut Vec<Json<'a>>) {
        let before = found.len();
        node.for_each_named(name, |value| {
            if self.reach == Reach::Standard {
                found.truncate(before);
            }
            found.push(value);
        });
    }

    fn children(self, node: Json<'a>) -> impl Iterator<Item = Json<'a>> {
        let fields = (node.kind() == Kind::Object && self.reach == Reach::Standard)
            .then(|| node.fields().into_values());
        let all = fields.is_none().then(|| node.children());
        let all = all.into_iter().flatten().map(|child| child.value);
        fields.into_iter().flatten().chain(all)
    }
}

fn item_at(node: Json<'_>, mut index: i64) -> Option<Json<'_>> {
    if index < 0 {
        index = from_start(index, node.items().count());
    }
    node.items().nth(usize::try_from(index).ok()?)
}

/// A negative index counts from the end.
fn from_start(index: i64, length: usize) -> i64 {
    if index < 0 {
        index + length as i64
    } else {
        index
    }
}

impl Slice {
    fn select<'a>(self, node: Json<'a>, found: &mut Vec<Json<'a>>) {
        let length = node.items().count();
        // Going backwards, a bound stands after the item that it names.
        let shift = i64::from(self.step < 0);
        let bound = |index: Option<i64>, otherwise| {
            index.map_or(otherwise, |index| {
                (from_start(index, length) + shift).clamp(0, length as i64) as usize
            })
        };
        let stride = usize::try_from(self.step.abs()).unwrap_or(usize::MAX);
        let within = |start, end| node.items().take(end).skip(start);
        match self.step {
            0 => {}
            1.. => {
                let items = within(bound(self.start, 0), bound(self.end, length));
                found.extend(items.step_by(stride));
            }
            _ => {
                let items = Vec::from_iter(within(bound(self.end, 0), bound(self.start, length)));
                found.extend(items.into_iter().rev().step_by(stride));
            }
        }
    }
}
