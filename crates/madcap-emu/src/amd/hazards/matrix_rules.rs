//! The wait states around CDNA's matrix and dot product instructions.

use madcap_amd_isa::{Feature, Generation, Modifier, Slot, Target};

use super::kind::Kind;
use super::rules::{Pair, Rules, Side, any, reads_vector, touches_vector, writes_exec, writes_vector};
use crate::amd::step::Step;

/// The pipeline that runs a multiply.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    /// The matrix core, which from CDNA 3 takes only narrow types.
    Xdl,
    Single,
    Double,
}

/// A multiply's unit, and its passes of four cycles.
fn timing(step: &Step, target: &Target) -> (Unit, u64) {
    let (inst, name) = (&step.inst, step.inst.op().name());
    let is_cdna3 = target.generation == Generation::Gfx94;
    let passes = if name.contains("_4x4x") {
        2
    } else if name.contains("_16x16x") {
        8
    } else {
        16
    };
    let has_bytes = name.ends_with("f8f6f4") && inst.get(Modifier::Cbsz).min(inst.get(Modifier::Blgp)) < 2;
    match () {
        () if name.ends_with("_f64") => (Unit::Double, passes),
        () if name.ends_with("_f32") && is_cdna3 => (Unit::Single, passes),
        () if is_cdna3 && !name.contains("b_") && !has_bytes => (Unit::Xdl, passes / 2),
        () => (Unit::Xdl, passes),
    }
}

/// Until a multiply's result can be used by anything but the next one's accumulator.
fn latency(pair: Pair<'_>) -> u64 {
    let is_cdna4 = pair.target.has(Feature::WideMatrix);
    let is_write = pair.operands.is_some_and(|(_, late)| late.is_write);
    let is_stored = pair.second.traits.kind.intersects(Kind::VMEM | Kind::DS) && !is_write;
    match timing(pair.first, pair.target) {
        (Unit::Double, 2) if is_stored => 9,
        (Unit::Double, 2) => 6,
        (Unit::Double, _) if is_stored => 18,
        (Unit::Double, _) if is_cdna4 && !is_write => 19,
        (Unit::Double, _) => 11,
        (Unit::Single, passes) => passes + 2,
        (Unit::Xdl, passes) => passes + 3 + u64::from(is_cdna4 && passes > 2),
    }
}

/// Whether the second multiply adds to exactly the result of the first.
fn is_chained(pair: Pair<'_>) -> bool {
    pair.operands.is_some_and(|(result, addend)| result.registers() == addend.registers())
}

/// Between a multiply and another that accumulates onto some of its result.
fn accumulation(pair: Pair<'_>) -> u64 {
    let (is_cdna3, is_cdna4) = (pair.target.generation == Generation::Gfx94, pair.target.has(Feature::WideMatrix));
    match (timing(pair.first, pair.target), timing(pair.second, pair.target).0) {
        ((Unit::Double, 2), Unit::Double | Unit::Single) => 4,
        ((_, 2), _) if is_chained(pair) && is_cdna3 => 2,
        _ if is_chained(pair) => 0,
        ((Unit::Double | Unit::Single, _), Unit::Xdl) => 0,
        ((Unit::Double, _), _) if is_cdna4 => 17,
        ((Unit::Double, _), _) => 9,
        ((Unit::Single, passes), _) => passes,
        ((Unit::Xdl, passes), unit) if is_cdna3 => {
            passes + 1 + u64::from(is_cdna4 && (passes > 2 || unit == Unit::Xdl))
        }
        ((Unit::Xdl, passes), unit) => passes + u64::from(unit == Unit::Double),
    }
}

pub fn add(rules: &mut Rules, target: &Target) {
    if !target.has(Feature::Matrix) {
        return;
    }
    let (valu, matrix, others) = (Kind::VALU, Kind::MATRIX, Kind::VALU | Kind::VMEM | Kind::DS);
    let result = writes_vector(matrix);
    let addend: Side = (matrix, Some(|used| used.slot == Some(Slot::SRC2)));
    let factors: Side = (matrix, Some(|used| !used.is_write && used.is_vector() && used.slot != Some(Slot::SRC2)));
    let (new_source, new_factor) = ("the matrix unit reads a new register", "MFMA multiplies the result of another");
    let (partial, early_use) = ("MFMA adds to the result of another", "the result of MFMA is used");
    let overwritten = "the addend of MFMA is overwritten";
    rules.add(writes_exec(valu), any(matrix), 4, "MFMA follows a vector instruction that wrote exec");

    if target.has(Feature::UnifiedAccumulators) {
        rules.add(writes_vector(valu), reads_vector(matrix), 2, new_source);
        rules.add_varying(result, factors, 20, new_factor, latency);
        rules.add_varying(result, addend, 18, partial, accumulation);
        rules.add_varying(result, touches_vector(others), 20, early_use, latency);
        rules.add_varying(addend, writes_vector(others), 15, overwritten, |pair| {
            match timing(pair.first, pair.target) {
                (Unit::Xdl, passes) => passes - 1,
                _ => 0,
            }
        });
        rules.add(any(Kind::DOUBLE_MATRIX), any(Kind::DOUBLE_FMA), 2, "a double multiply-add follows a double MFMA");
        rules.add_varying(
            writes_vector(Kind::DOT),
            touches_vector(others),
            3,
            "the result of a dot product is used",
            |pair| {
                let accumulates =
                    pair.operands.is_some_and(|(_, late)| matches!(late.slot, Some(Slot::DST | Slot::SRC2)));
                if accumulates && pair.first.inst.op() == pair.second.inst.op() { 0 } else { 3 }
            },
        );
        return;
    }
    let (read, write) = (Kind::ACC_READ, Kind::ACC_WRITE);
    fn passes(pair: Pair<'_>) -> u64 {
        timing(pair.first, pair.target).1
    }
    rules.add(writes_exec(valu), any(write), 4, "an AGPR is written after a vector instruction wrote exec");
    rules.add_varying(writes_vector(valu), reads_vector(matrix | write | read), 3, new_source, |pair| {
        match pair.operands {
            _ if !pair.first.traits.kind.contains(Kind::ACC_WRITE) => 2,
            Some((_, late)) if late.slot == Some(Slot::SRC2) => 1,
            _ => 3,
        }
    });
    rules.add(
        writes_vector(read),
        reads_vector(Kind::VMEM | Kind::DS),
        2,
        "a memory instruction reads what an AGPR just gave",
    );
    rules.add(result, factors, 4, new_factor);
    rules.add_varying(result, addend, 2, partial, |pair| if is_chained(pair) { 0 } else { 2 });
    rules.add_varying(result, reads_vector(read), 18, early_use, |pair| passes(pair) + 2);
    rules.add_varying(result, writes_vector(write), 15, early_use, |pair| passes(pair) - 1);
    rules.add_varying(addend, writes_vector(write), 13, overwritten, |pair| passes(pair).saturating_sub(3));
}
