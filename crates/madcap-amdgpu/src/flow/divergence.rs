//! Which values can differ between the lanes of a wave.
//!
//! A value is divergent if it is so by nature, if an operand is, if it is a phi where lanes that a divergent branch
//! parted meet again, or if it is used after a loop that lanes leave at different times.

use std::collections::BTreeMap;

use madcap_ir::*;
use madcap_opt::Editor;

use super::layout::{Layout, Position};
use crate::Context;
use crate::ops::Lanes;

/// The blocks that may be visited in following divergent branches, for each block. Past that, every join counts.
const BUDGET_PER_BLOCK: usize = 64;

pub struct Divergence {
    is_divergent: Vec<bool>,
    /// Whether a value is used after a divergent loop that defines it, where each lane needs its own last value.
    escapes: Vec<bool>,
    /// By the position of a header.
    is_divergent_loop: Vec<bool>,
}

struct Analysis<'a> {
    e: &'a Editor<'a>,
    layout: &'a Layout,
    result: Divergence,
    homes: Vec<Position>,
    /// The users of each value are `users[starts[value]..starts[value + 1]]`.
    starts: Vec<u32>,
    users: Vec<Value>,
    pending: Vec<Value>,
    budget: Option<usize>,
}

impl Divergence {
    pub fn of(e: &Editor<'_>, cx: &Context<'_>, layout: &Layout) -> Self {
        let count = e.f.value_count();
        let result = Self {
            is_divergent: vec![false; count],
            escapes: vec![false; count],
            is_divergent_loop: vec![false; layout.places.len()],
        };
        let (mut homes, mut starts) = (vec![0; count], vec![0u32; count + 1]);
        for (place, position) in layout.places.iter().zip(0..) {
            for &value in &e.f[place.block].insts {
                homes[value.index()] = position;
                e.f.args(value).iter().for_each(|arg| starts[arg.index()] += 1);
            }
        }
        (1..=count).for_each(|index| starts[index] += starts[index - 1]);
        let mut users = vec![Value::NONE; starts[count] as usize];
        for user in e.f.placed() {
            for arg in e.f.args(user) {
                starts[arg.index()] -= 1;
                users[starts[arg.index()] as usize] = user;
            }
        }
        let budget = Some(BUDGET_PER_BLOCK * layout.places.len());
        let mut analysis = Analysis { e, layout, result, homes, starts, users, pending: Vec::new(), budget };
        e.f.placed().filter(|&value| cx.lanes(e, value) == Lanes::Differ).for_each(|value| analysis.mark(value));
        while let Some(value) = analysis.pending.pop() {
            if e[value].op == Op::Branch {
                analysis.follow_branch(analysis.homes[value.index()]);
            }
            for index in analysis.users_of(value) {
                if cx.lanes(e, analysis.users[index]) != Lanes::Agree {
                    analysis.mark(analysis.users[index]);
                }
            }
        }
        analysis.result
    }

    /// A branch is divergent if its condition is.
    #[inline]
    pub fn is_divergent(&self, value: Value) -> bool {
        self.is_divergent[value.index()]
    }

    #[inline]
    pub fn escapes(&self, value: Value) -> bool {
        self.escapes[value.index()]
    }

    pub fn is_divergent_loop(&self, header: Position) -> bool {
        self.is_divergent_loop[header as usize]
    }
}

impl Analysis<'_> {
    fn users_of(&self, value: Value) -> std::ops::Range<usize> {
        self.starts[value.index()] as usize..self.starts[value.index() + 1] as usize
    }

    fn mark(&mut self, value: Value) {
        if !std::mem::replace(&mut self.result.is_divergent[value.index()], true) {
            self.pending.push(value);
        }
    }

    fn mark_join(&mut self, join: Position) {
        self.e.f.phis(self.layout.at(join).block).iter().for_each(|&phi| self.mark(phi));
    }

    /// Gives each side of a branch a label and carries the labels forward. Where two meet is a join.
    fn follow_branch(&mut self, branch: Position) {
        let layout = self.layout;
        let mut labels: BTreeMap<_, _> = layout.at(branch).succs.iter().map(|&succ| (succ, succ)).collect();
        while let Some((position, label)) = labels.pop_first().filter(|_| !labels.is_empty()) {
            match &mut self.budget {
                None => return,
                Some(0) => return self.give_up(),
                Some(budget) => *budget -= 1,
            }
            let place = layout.at(position);
            for &succ in &place.succs {
                if labels.insert(succ, label).is_some_and(|other| other != label) {
                    labels.insert(succ, succ);
                    self.mark_join(succ);
                }
            }
            // Some lanes go round again while others have left.
            if let Some(header) = place.header.filter(|&header| place.succs.is_empty() && header <= branch) {
                self.mark_loop(header);
                labels.extend(layout.exits(header).map(|exit| (exit, exit)));
            }
        }
    }

    fn mark_loop(&mut self, header: Position) {
        if std::mem::replace(&mut self.result.is_divergent_loop[header as usize], true) {
            return;
        }
        let (e, layout) = (self.e, self.layout);
        let inside = header..layout.at(header).end;
        layout.exits(header).for_each(|exit| self.mark_join(exit));
        for &value in inside.clone().flat_map(|position| &e.f[layout.at(position).block].insts) {
            // A phi reads its operand at the end of a predecessor.
            let is_read_outside = |&user: &Value| {
                let home = self.homes[user.index()];
                let mut incoming = e.f.args(user).iter().zip(&e.f[layout.at(home).block].preds);
                !inside.contains(&home)
                    && (e[user].op != Op::Phi
                        || incoming.any(|(&arg, &pred)| arg == value && !inside.contains(&layout.position(pred))))
            };
            if self.users[self.users_of(value)].iter().any(is_read_outside) {
                self.result.escapes[value.index()] = true;
                self.mark(value);
            }
        }
    }

    fn give_up(&mut self) {
        self.budget = None;
        for position in 0..self.layout.places.len() as Position {
            self.mark_join(position);
            if self.layout.is_header(position) {
                self.mark_loop(position);
            }
        }
    }
}
