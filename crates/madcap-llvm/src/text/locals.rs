//! The names of a function's values and blocks, which share one set.

use std::hash::{BuildHasher, Hasher};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::*;

#[derive(Clone, Copy)]
pub enum Local {
    Value(Value),
    Block(Block),
}

pub(super) type Slot = Option<Mention<Local>>;

#[derive(Default)]
pub struct Locals<'a> {
    /// By number. Numbers may leave gaps, so those too large for the body to fill go with the names.
    numbered: Vec<Slot>,
    dense_limit: usize,
    /// In the order of first mention, which keeps those that are in use together in the cache.
    named: Vec<(Name<'a>, Slot)>,
    /// The hash of each name, and its index in `named`.
    index: HashTable<(u32, u32)>,
    /// The number that the next unnamed value gets.
    pub next: u64,
    pub undefined: usize,
}

#[inline]
fn hash(name: &Name<'_>) -> u32 {
    let mut hasher = FxBuildHasher.build_hasher();
    match name {
        Name::Number(number) => hasher.write_u32(*number),
        Name::Text(text) => hasher.write(text),
    }
    hasher.finish() as u32
}

/// The table looks at both ends of a hash.
#[inline]
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<'a> Locals<'a> {
    pub fn for_body_of(bytes: usize) -> Self {
        Self { dense_limit: bytes, ..Self::default() }
    }

    /// What a name stands for, if it has been mentioned.
    #[inline]
    pub fn get(&self, name: &Name<'_>) -> Option<Local> {
        let slot = match *name {
            Name::Number(number) if (number as usize) < self.dense_limit => *self.numbered.get(number as usize)?,
            _ => self.named[self.position(hash(name), name)?].1,
        };
        slot.map(|mention| mention.item)
    }

    /// The usual definition: of the next number, which has not been mentioned. Gives whether it was that.
    #[inline]
    pub fn define_next(&mut self, digits: &[u8], value: Value) -> bool {
        let is_next = decimal(digits) == Some(self.next);
        let Some(slot @ None) = self.numbered.get_mut(self.next as usize).filter(|_| is_next) else { return false };
        (*slot, self.next) = (Some(Mention { item: Local::Value(value), pending: None }), self.next + 1);
        true
    }

    #[inline]
    pub(super) fn slot(&mut self, name: Name<'a>) -> &mut Slot {
        match name {
            Name::Number(number) if (number as usize) < self.dense_limit => {
                if number as usize >= self.numbered.len() {
                    self.numbered.resize(self.dense_limit.min(number as usize + 256), None);
                }
                &mut self.numbered[number as usize]
            }
            name => self.named_slot(name),
        }
    }

    fn named_slot(&mut self, name: Name<'a>) -> &mut Slot {
        let hash = hash(&name);
        let position = self.position(hash, &name).unwrap_or_else(|| {
            self.index.insert_unique(widened(hash), (hash, self.named.len() as u32), |&(hash, _)| widened(hash));
            self.named.push((name, None));
            self.named.len() - 1
        });
        &mut self.named[position].1
    }

    #[inline]
    fn position(&self, hash: u32, name: &Name<'_>) -> Option<usize> {
        let is_same = |&(other, at): &(u32, u32)| other == hash && self.named[at as usize].0 == *name;
        self.index.find(widened(hash), is_same).map(|&(_, at)| at as usize)
    }

    pub fn first_undefined(&self) -> Option<(Name<'a>, u32)> {
        let numbered = self.numbered.iter().zip(0..).map(|(slot, number)| (Name::Number(number), slot));
        let all = numbered.chain(self.named.iter().map(|(name, slot)| (name.clone(), slot)));
        first_undefined(all.filter_map(|(name, slot)| Some((name, slot.as_ref()?))))
    }
}
