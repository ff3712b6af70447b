//! The wait states that gfx6 to gfx9 and CDNA need between two instructions.

use madcap_amd_isa::{Feature, Generation, Op, Slot, Target};

use super::kind::Kind;
use super::matrix_rules;
use crate::amd::registers::{EXEC, M0, VCC};
use crate::amd::step::{Step, Use};

/// One instruction of a rule: any of some kinds, and those of its registers that count.
pub type Side = (Kind, Option<fn(Use) -> bool>);

/// Two instructions that a rule is about.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub target: &'a Target,
    pub first: &'a Step,
    pub second: &'a Step,
    /// Their operands that overlap, if the rule picks registers on both sides.
    pub operands: Option<(Use, Use)>,
}

struct Rule {
    first: Side,
    second: Side,
    /// The most wait states that it needs.
    reach: u64,
    /// How many a given pair needs, where that varies.
    exactly: Option<fn(Pair<'_>) -> u64>,
    why: &'static str,
}

pub struct Rules {
    target: Target,
    rules: Vec<Rule>,
}

pub fn any(kind: Kind) -> Side {
    (kind, None)
}

pub fn writes_vector(kind: Kind) -> Side {
    (kind, Some(|used| used.is_write && used.is_vector()))
}

pub fn reads_vector(kind: Kind) -> Side {
    (kind, Some(|used| !used.is_write && used.is_vector()))
}

pub fn touches_vector(kind: Kind) -> Side {
    (kind, Some(Use::is_vector))
}

pub fn writes_exec(kind: Kind) -> Side {
    (kind, Some(|used| used.is_write && usize::from(used.first) & !1 == EXEC))
}

fn writes_scalar(kind: Kind) -> Side {
    (kind, Some(|used| used.is_write && !used.is_vector()))
}

fn reads_scalar(kind: Kind) -> Side {
    (kind, Some(|used| !used.is_write && !used.is_vector()))
}

impl Rules {
    pub fn new(target: &Target) -> Self {
        let mut rules = Self { target: *target, rules: Vec::new() };
        if target.generation < Generation::Gfx10 {
            rules.add_common(target.generation);
        }
        if target.generation == Generation::Gfx94 {
            rules.add_cdna3(target);
        }
        matrix_rules::add(&mut rules, target);
        rules
    }

    pub fn add(&mut self, first: Side, second: Side, reach: u64, why: &'static str) {
        self.rules.push(Rule { first, second, reach, exactly: None, why });
    }

    pub fn add_varying(
        &mut self,
        first: Side,
        second: Side,
        reach: u64,
        why: &'static str,
        exactly: fn(Pair<'_>) -> u64,
    ) {
        self.rules.push(Rule { first, second, reach, exactly: Some(exactly), why });
    }

    fn add_common(&mut self, generation: Generation) {
        let valu = Kind::VALU;
        let lane_select: Side = (Kind::READ_LANE | Kind::WRITE_LANE, Some(|used| used.slot == Some(Slot::SRC1)));
        self.add(writes_scalar(valu), lane_select, 4, "a lane is selected by an SGPR that a vector instruction wrote");
        let writes_vcc: Side = (valu, Some(|used| used.is_write && usize::from(used.first) & !1 == VCC));
        self.add(writes_vcc, any(Kind::DIV_FMAS), 4, "v_div_fmas reads vcc, which a vector instruction wrote");
        let why = "a hardware register is used after s_setreg";
        self.add_varying(any(Kind::SETREG), any(Kind::SETREG | Kind::GETREG), 2, why, |pair| {
            let is_same = (pair.first.inst.immediate ^ pair.second.inst.immediate) & 63 == 0;
            let is_quick = pair.target.generation < Generation::Gfx8 && pair.second.traits.kind.contains(Kind::SETREG);
            u64::from(is_same) * if is_quick { 1 } else { 2 }
        });
        let from_valu = "a memory instruction reads an SGPR that a vector instruction wrote";
        if generation == Generation::Gfx6 {
            self.add(writes_scalar(valu), reads_scalar(Kind::SMEM), 4, from_valu);
            self.add(
                writes_scalar(Kind::SALU),
                reads_scalar(Kind::SCALAR_BUFFER),
                4,
                "a scalar buffer load reads a new SGPR",
            );
        } else {
            let data: Side = (Kind::WIDE_STORE, Some(|used| !used.is_write && used.slot == Some(Slot::DATA)));
            let states = if generation == Generation::Gfx94 { 2 } else { 1 };
            self.add(data, writes_vector(valu | Kind::MATRIX), states, "the data of a wide store is overwritten");
        }
        if generation >= Generation::Gfx8 {
            self.add(writes_scalar(valu), reads_scalar(Kind::VMEM), 5, from_valu);
            self.add(writes_vector(valu), reads_vector(Kind::DPP), 2, "DPP reads a new VGPR");
            self.add(writes_exec(valu), any(Kind::DPP), 5, "DPP follows a vector instruction that wrote exec");
        }
        if generation >= Generation::Gfx9 {
            let writes_m0: Side = (Kind::SALU, Some(|used| used.is_write && usize::from(used.first) == M0));
            self.add(writes_m0, any(Kind::EARLY_M0), 1, "a new m0 is read");
        }
    }

    fn add_cdna3(&mut self, target: &Target) {
        let (valu, any_alu) = (Kind::VALU, Kind::VALU | Kind::MATRIX);
        let why = "the result of a transcendental instruction is read";
        self.add_varying(writes_vector(Kind::TRANSCENDENTAL), reads_vector(any_alu), 1, why, |pair| {
            (!pair.second.traits.kind.contains(Kind::TRANSCENDENTAL)).into()
        });
        self.add(
            writes_vector(Kind::SHIFTED_RESULT),
            touches_vector(any_alu),
            1,
            "a result that op_sel or SDWA moved is used",
        );
        let why = "a vector instruction reads an SGPR that another wrote";
        self.add_varying(writes_scalar(valu), reads_scalar(valu), 2, why, |pair| {
            let adds =
                matches!(pair.second.inst.op(), Op::V_ADD_CO_CI_U32 | Op::V_SUB_CO_CI_U32 | Op::V_SUBREV_CO_CI_U32);
            if adds && pair.operands.is_some_and(|(_, read)| read.is_mask) { 0 } else { 2 }
        });
        self.add(writes_vector(valu), reads_vector(Kind::READ_LANE), 1, "a lane of a new VGPR is read");
        let by_lane = Kind::READ_LANE | Kind::WRITE_LANE | Kind::PERMLANE;
        self.add(writes_exec(valu), any(by_lane), 4, "lanes are crossed after a vector instruction wrote exec");
        if target.has(Feature::PermlaneSwap) {
            self.add(writes_vector(valu), reads_vector(Kind::PERMLANE), 2, "v_permlane reads a new VGPR");
        }
    }

    /// The rules in which an instruction may come first, and those in which it may come second.
    pub(super) fn roles(&self, kind: Kind, uses: &[Use]) -> (u64, u64) {
        let fits =
            |(kinds, picks): Side| kind.intersects(kinds) && picks.is_none_or(|picks| uses.iter().copied().any(picks));
        let mask = |side: fn(&Rule) -> Side| {
            self.rules.iter().rev().fold(0, |mask, rule| mask << 1 | u64::from(fits(side(rule))))
        };
        (mask(|rule| rule.first), mask(|rule| rule.second))
    }

    #[inline]
    pub(super) fn reach(&self, index: usize) -> u64 {
        self.rules[index].reach
    }

    /// The wait states that a rule needs between two of its instructions, and why, if `distance` is less.
    pub(super) fn broken(
        &self,
        index: usize,
        first: &Step,
        second: &Step,
        distance: u64,
    ) -> Option<(u64, &'static str)> {
        let rule = &self.rules[index];
        let shortfall = |operands| {
            let needed = rule
                .exactly
                .map_or(rule.reach, |exactly| exactly(Pair { target: &self.target, first, second, operands }));
            (distance < needed).then_some((needed, rule.why))
        };
        let (Some(picks_first), Some(picks_second)) = (rule.first.1, rule.second.1) else { return shortfall(None) };
        first.uses.iter().find_map(|&early| {
            let shared = second.uses.iter().filter(|&&late| early.overlap(late).is_some());
            shared
                .filter(|&&late| picks_first(early) && picks_second(late))
                .find_map(|&late| shortfall(Some((early, late))))
        })
    }
}
