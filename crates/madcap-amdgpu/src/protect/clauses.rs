//! With XNACK, a run of memory instructions is run again if one of them meets a missing page. So none of them may
//! overwrite what one of them reads.

use madcap_amd_isa::{Format, Op as I, Target};

use super::{Watcher, control};
use crate::code::{Additions, Item};
use crate::operands::{Operands, is_vector_memory};

/// A longer run is cut, to bound the time that checking it takes.
const LONGEST: usize = 64;

/// The memory instructions that came last, and whether each is scalar.
#[derive(Clone, Default)]
pub struct Clause(Vec<(bool, Operands)>);

impl Watcher for Clause {
    fn step(&mut self, _: &[Item], item: &Item, target: &Target, out: &mut Additions) {
        let is_scalar = item.inst.row.format == Format::Smem;
        if !is_scalar && !is_vector_memory(item.inst.row.format) {
            return self.0.clear();
        }
        if self.0.len() <= LONGEST {
            self.0.retain(|&(kind, _)| kind == is_scalar);
        }
        let own = Operands::of(&item.inst);
        let spoils = |a: &Operands, b: &Operands| a.reads(b.writes[0]) || a.reads(a.writes[0]);
        if self.0.len() > LONGEST || self.0.iter().any(|(_, earlier)| spoils(earlier, &own) || spoils(&own, earlier)) {
            out.push(control(target, I::S_NOP, 0));
            self.0.clear();
        }
        self.0.push((is_scalar, own));
    }

    fn merge(&mut self, other: &Self) -> bool {
        self.0.len() <= LONGEST && super::unite(&mut self.0, &other.0)
    }
}
