//! Dependencies that the hardware does not see.
//!
//! Up to gfx9 and CDNA they are [`rules`]: after one kind of instruction, another that shares a register with it must
//! keep a distance in wait states. RDNA's [`errata`] last until something clears them. Both follow the path that the
//! wave really takes, through branches and calls.

mod errata;
mod kind;
mod matrix_rules;
mod rules;

use madcap_amd_isa::{Generation, Inst, Op, Setting, Target};

pub use self::errata::check_alone;
use self::errata::{Errata, Scalars};
use self::kind::Kind;
pub use self::rules::Rules;
use super::Trap;
use super::registers;
use super::step::{Program, Step, Use};
use crate::bits::lanes_of;
use crate::fault::Fault;

/// What the checks need to know about an instruction.
pub struct Traits {
    kind: Kind,
    /// How many wait states it gives.
    states: u32,
    /// The rules in which it may be the first instruction, and those in which it may be the second.
    starts: u64,
    ends: u64,
    scalars: Scalars,
}

impl Traits {
    pub fn of(inst: &Inst, uses: &[Use], target: &Target, rules: &Rules) -> Self {
        let kind = Kind::of(inst, target);
        let most_nops = if target.generation < Generation::Gfx8 { 7 } else { 15 };
        let states = 1 + if inst.op() == Op::S_NOP { inst.immediate as u32 & most_nops } else { 0 };
        let (starts, ends) = rules.roles(kind, uses);
        Self { kind, states, starts, ends, scalars: Scalars::of(uses) }
    }
}

/// No rule reaches further back than this many instructions.
const WINDOW: usize = 32;

#[derive(Clone, Copy, Default)]
struct Issued {
    pc: u64,
    /// The clock just after it.
    end: u64,
    starts: u64,
    kind: Kind,
}

/// The last instructions of a wave.
pub struct History {
    /// In wait states.
    clock: u64,
    recent: [Issued; WINDOW],
    count: usize,
    /// The rules that may still be running, and when each one last started.
    armed: u64,
    started: [u64; 64],
    /// With XNACK, a run of memory instructions may be issued again from its start.
    replayed: Kind,
    errata: Errata,
}

impl History {
    pub fn new(target: &Target) -> Self {
        let replayed = match target.xnack {
            Setting::Off | Setting::Unsupported => Kind::empty(),
            _ if target.generation >= Generation::Gfx10 => Kind::SMEM,
            _ => Kind::SMEM | Kind::VMEM,
        };
        let recent = [Issued::default(); WINDOW];
        Self { clock: 0, recent, count: 0, armed: 0, started: [0; 64], replayed, errata: Errata::new(target) }
    }

    pub fn reset(&mut self) {
        (self.count, self.armed) = (0, 0);
        self.errata.reset();
    }

    /// The latest first.
    fn earlier(&self) -> impl Iterator<Item = &Issued> {
        (self.count.saturating_sub(WINDOW)..self.count).rev().map(|index| &self.recent[index % WINDOW])
    }

    /// Checks the next instruction, and records it.
    #[inline(always)]
    pub fn check(&mut self, step: &Step, pc: u64, program: &Program<'_>) -> Result<(), Trap> {
        let Traits { kind, states, starts, ends, .. } = step.traits;
        for index in lanes_of(ends & self.armed) {
            if self.clock - self.started[index] >= program.rules.reach(index) {
                self.armed &= !(1 << index);
            } else {
                self.check_rule(index, step, program)?;
            }
        }
        if kind.intersects(self.replayed) {
            self.check_clause(step, program)?;
        }
        if kind.contains(Kind::FREES_VGPRS) && !self.earlier().next().is_some_and(|last| last.kind.contains(Kind::NOP))
        {
            return Err(Fault::new("hazard: s_nop must come just before the message that frees the VGPRs").into());
        }
        self.errata.check(step, pc, program)?;
        self.clock += u64::from(states);
        self.recent[self.count % WINDOW] = Issued { pc, end: self.clock, starts, kind };
        self.count += 1;
        self.armed |= starts;
        for index in lanes_of(starts) {
            self.started[index] = self.clock;
        }
        Ok(())
    }

    #[inline(never)]
    fn check_rule(&self, index: usize, step: &Step, program: &Program<'_>) -> Result<(), Fault> {
        let rules = &program.rules;
        let near = self.earlier().take_while(|earlier| self.clock - earlier.end < rules.reach(index));
        for earlier in near.filter(|earlier| earlier.starts >> index & 1 == 1) {
            let distance = self.clock - earlier.end;
            if let Some((needed, why)) = rules.broken(index, program.step(earlier.pc)?, step, distance) {
                let (earlier, plural) = (program.describe(earlier.pc), if needed == 1 { "" } else { "s" });
                return Err(Fault::new(format!(
                    "hazard: {why}: {needed} wait state{plural} must follow {earlier}, not {distance}"
                )));
            }
        }
        Ok(())
    }

    /// No instruction of a run that can be replayed may overwrite what one of them reads.
    #[inline(never)]
    fn check_clause(&self, step: &Step, program: &Program<'_>) -> Result<(), Fault> {
        /// How many instructions the hardware may go back.
        const LONGEST_REPLAY: usize = 5;
        let clobbered = |writer: &Step, reader: &Step| {
            let written = writer.uses.iter().filter(|used| used.is_write);
            written
                .flat_map(|write| reader.uses.iter().filter(|read| !read.is_write).map(|read| read.overlap(*write)))
                .flatten()
                .next()
        };
        let (family, mut loads) = (step.traits.kind & self.replayed, false);
        for earlier in self.earlier().take(LONGEST_REPLAY - 1).take_while(|earlier| earlier.kind.intersects(family)) {
            let first = program.step(earlier.pc)?;
            loads |= first.uses.iter().any(|used| used.is_write);
            if let Some(register) =
                clobbered(step, first).or(clobbered(step, step)).or(clobbered(first, first)).filter(|_| loads)
            {
                let (name, first) = (registers::name(register), program.describe(earlier.pc));
                return Err(Fault::new(format!(
                    "hazard: with XNACK this is replayed in a clause with {first}, but the clause overwrites its source {name}"
                )));
            }
        }
        Ok(())
    }
}
