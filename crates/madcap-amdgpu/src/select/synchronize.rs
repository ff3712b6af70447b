//! Each generation's memory model: what to wait for, and which caches to bypass, write back and invalidate.

use madcap_amd_isa::{Feature, Generation, Modifier};

use super::*;
use crate::code::{Accesses, Note};
use crate::mir::Instr;
use crate::space;

/// The furthest cache that the threads of a scope do not all share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// They share every cache.
    Unit,
    /// A group may be spread over two compute units.
    Group,
    Device,
    System,
}

impl Selector<'_> {
    fn reach(&self, scope: Scope) -> Reach {
        let is_spread = self.target.has(Feature::TgSplit)
            || self.target.generation >= Generation::Gfx10 && !self.target.has(Feature::CuMode);
        match scope {
            Scope::Block if is_spread => Reach::Group,
            Scope::Thread | Scope::Wave | Scope::Block => Reach::Unit,
            Scope::Cluster | Scope::Device => Reach::Device,
            Scope::System => Reach::System,
        }
    }

    pub(super) fn drain(&mut self, accesses: Accesses) {
        self.control(I::S_NOP, 0);
        self.last().note = Note::Drain(accesses);
    }

    /// The accesses of one wave stay in order, and so do those of a compute unit before gfx10.
    fn drain_for(&mut self, scope: Scope) {
        self.drain(match scope {
            Scope::Thread | Scope::Wave => Accesses::empty(),
            _ if self.reach(scope) == Reach::Unit && self.target.generation < Generation::Gfx10 => Accesses::LDS,
            _ => Accesses::all(),
        });
    }

    fn set_scope(&self, instr: &mut Instr, reach: Reach) {
        match self.target.generation {
            Generation::Gfx12 => instr.inst.set(Modifier::Scope, reach as u32),
            Generation::Gfx94 => {
                instr.inst.set(Modifier::Glc, matches!(reach, Reach::Group | Reach::System).into());
                instr.inst.set(Modifier::Scc, (reach >= Reach::Device).into());
            }
            _ => {}
        }
    }

    fn cache_control(&mut self, op: I, reach: Reach) {
        let mut instr = self.start(op);
        self.set_scope(&mut instr, reach);
        instr.traits = Traits::BARRIER;
        self.push(instr);
    }

    fn release(&mut self, scope: Scope) {
        match (self.target.generation, self.reach(scope)) {
            (Generation::Gfx90a, Reach::System) | (Generation::Gfx94, Reach::Device | Reach::System) => {
                self.cache_control(I::BUFFER_WBL2, self.reach(scope))
            }
            (Generation::Gfx12, Reach::System) => {
                self.drain(Accesses::all());
                self.cache_control(I::GLOBAL_WB, Reach::System);
            }
            _ => {}
        }
        self.drain_for(scope);
    }

    fn invalidate(&mut self, scope: Scope) {
        let reach = self.reach(scope);
        let ops: &[I] = match (self.target.generation, reach) {
            (_, Reach::Unit) => &[],
            (Generation::Gfx6, _) => &[I::BUFFER_WBINVL1],
            (Generation::Gfx90a, Reach::System) => &[I::BUFFER_INVL2, I::BUFFER_WBINVL1_VOL],
            (Generation::Gfx94, _) => &[I::BUFFER_INV],
            (Generation::Gfx10 | Generation::Gfx11, Reach::Group) => &[I::BUFFER_GL0_INV],
            (Generation::Gfx10 | Generation::Gfx11, _) => &[I::BUFFER_GL1_INV, I::BUFFER_GL0_INV],
            (Generation::Gfx12, _) => &[I::GLOBAL_INV],
            _ => &[I::BUFFER_WBINVL1_VOL],
        };
        ops.iter().for_each(|&op| self.cache_control(op, reach));
    }

    pub(super) fn fence(&mut self, ordering: Ordering, scope: Scope) {
        self.is_memory_dirty |= ordering.acquires();
        if ordering.releases() {
            self.release(scope)
        } else {
            self.drain_for(scope)
        }
        if ordering.acquires() {
            self.invalidate(scope);
        }
    }

    /// Only a group can synchronise through its LDS, and nothing through the stack.
    fn visible_scope(access: Access, space: u32) -> Scope {
        match space {
            space::LDS => access.scope.min(Scope::Block),
            space::PRIVATE => Scope::Thread,
            _ => access.scope,
        }
    }

    pub(super) fn before_access(&mut self, op: Op, access: Access, space: u32) {
        match op {
            _ if !access.ordering.releases() => {}
            Op::Load(_) => self.drain_for(Self::visible_scope(access, space)),
            _ => self.release(Self::visible_scope(access, space)),
        }
    }

    pub(super) fn after_access(&mut self, op: Op, access: Access, space: u32) {
        if access.ordering.acquires() && !matches!(op, Op::Store(_)) {
            self.fence(Ordering::Acquire, Self::visible_scope(access, space));
        } else if access.hints.contains(Hints::VOLATILE) && space != space::LDS {
            self.drain(if matches!(op, Op::Store(_)) { Accesses::STORES } else { Accesses::LOADS });
        }
    }

    pub(super) fn set_cache_policy(&self, instr: &mut Instr, op: Op, access: Access, space: u32) {
        let reach = match access.ordering {
            _ if matches!(space, space::LDS | space::GDS) => return,
            Ordering::NotAtomic if access.hints.contains(Hints::VOLATILE) => Reach::System,
            Ordering::NotAtomic => Reach::Unit,
            _ => self.reach(Self::visible_scope(access, space)),
        };
        let generation = self.target.generation;
        match op {
            // Here the first scope bit asks for the old value instead, and device scope needs no bit.
            Op::Atomic(..) | Op::CompareSwap(_) if generation == Generation::Gfx94 => {
                instr.inst.set(Modifier::Scc, (reach == Reach::System).into())
            }
            _ if matches!(generation, Generation::Gfx94 | Generation::Gfx12) => self.set_scope(instr, reach),
            Op::Load(_) => {
                instr.inst.set(Modifier::Glc, (reach > Reach::Unit).into());
                instr.inst.set(Modifier::Dlc, (reach >= Reach::Device && generation == Generation::Gfx10).into());
            }
            _ => {}
        }
        if access.is_plain() && access.hints.contains(Hints::NONTEMPORAL) && matches!(op, Op::Load(_) | Op::Store(_)) {
            instr.inst.set(if generation >= Generation::Gfx12 { Modifier::Th } else { Modifier::Slc }, 1);
        }
    }
}
