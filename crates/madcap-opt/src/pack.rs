//! Packed maths: does two like operations on floats with one instruction (after Larsen and Amarasinghe, 2000).
//!
//! Neighbouring lanes of a vector that is being built are a pair. From there pairs spread to the operands for as long as
//! both sides do the same, through operations that have no packed form too. The tree that this grows is kept if it
//! saves more instructions than it takes to bring its leaves together.
//!
//! A pair is computed where its later member was, so the earlier one may have no user before that.

use std::collections::BinaryHeap;

use madcap_ir::*;

use crate::{Editor, Values};

/// Gains count in parts of an instruction.
const INSTRUCTION: i32 = 16;
const HALF: i32 = INSTRUCTION / 2;
const UNPAIRED: u32 = u32::MAX;

struct Pair {
    lanes: [Value; 2],
    /// Whether the second lane's first two operands are taken the other way round.
    is_crossed: bool,
    is_packed: bool,
}

struct Packer {
    /// By value: its place in the function's order, and its pair.
    positions: Vec<u32>,
    pair_of: Vec<u32>,
    /// For each value, a linked list of its users other than phis.
    first_use: Vec<u32>,
    uses: Vec<(Value, u32)>,
    pairs: Vec<Pair>,
    /// How many more candidates may be looked at. It keeps trees that are grown and dropped from costing too much.
    allowance: usize,
}

pub fn pack_pairs(e: &mut Editor<'_>) {
    let is_packable = |&value: &Value| matches!(e[value].op.shape(), Shape::Float(2 | 3)) && e.machine.packs(e, value);
    if e.f.placed().filter(is_packable).nth(1).is_none() {
        return;
    }
    crate::dead_code::remove_dead_code(e);
    e.find_homes();
    let mut packer = Packer::new(e);
    for build in e.in_order().rev().filter(|&value| e[value].op == Op::Build) {
        for &[low, high] in e.f.args(build).as_chunks().0 {
            if e.ty(low) == e.ty(high) && !e.ty(low).is_vector() && matches!(e.types().bits(e.ty(low)), 16 | 32) {
                packer.grow(e, [low, high]);
            }
        }
    }
    if !packer.pairs.is_empty() {
        packer.rewrite(e);
        // Only halves are looked at again, since legalisation would split a pair of floats.
        e.sweep(|e, value| (e[value].op == Op::Build && crate::is_register(e.ty(value))).then(|| e.revisit(value))?);
        crate::dead_code::remove_dead_code(e);
    }
}

/// Costs nothing, so what is wanted of its result is wanted of its operand.
fn is_transparent(op: Op) -> bool {
    matches!(op, Op::Bitcast | Op::FNeg)
}

/// The register, or for 32-bit lanes the pair of registers, that a lane is taken from.
fn register_of(e: &Editor<'_>, mut lane: Value) -> Option<(Value, u32)> {
    while is_transparent(e[lane].op) {
        lane = e[lane].args[0];
    }
    if let Op::Extract(index) = e[lane].op { Some((e[lane].args[0], index / 2)) } else { None }
}

/// How well two values go together as the lanes of one operand.
fn affinity(e: &Editor<'_>, a: Value, b: Value) -> u32 {
    match register_of(e, a) {
        _ if a == b => 2,
        Some(register) => 2 * u32::from(register_of(e, b) == Some(register)),
        None => u32::from(e[a].op == e[b].op),
    }
}

impl Pair {
    fn operands(&self, e: &Editor<'_>) -> impl Iterator<Item = [Value; 2]> + use<> {
        let [low, mut high] = self.lanes.map(|lane| Values::from(e.f.args(lane)));
        if self.is_crossed {
            high.swap(0, 1);
        }
        low.into_iter().zip(high).map(Into::into)
    }
}

impl Packer {
    fn new(e: &Editor<'_>) -> Self {
        let count = e.f.value_count();
        let (mut positions, mut first_use, mut uses) = (vec![0; count], vec![UNPAIRED; count], Vec::new());
        for (value, position) in e.in_order().zip(1..) {
            positions[value.index()] = position;
            for &arg in e.f.args(value).iter().filter(|_| e[value].op != Op::Phi) {
                uses.push((value, std::mem::replace(&mut first_use[arg.index()], uses.len() as u32)));
            }
        }
        Self {
            positions,
            pair_of: vec![UNPAIRED; count],
            first_use,
            allowance: 4 * uses.len(),
            uses,
            pairs: Vec::new(),
        }
    }

    fn pair(&self, value: Value) -> Option<&Pair> {
        self.pairs.get(self.pair_of[value.index()] as usize)
    }

    fn last_of(&self, lanes: [Value; 2]) -> u32 {
        self.positions[lanes[0].index()].max(self.positions[lanes[1].index()])
    }

    fn can_pair(&self, e: &Editor<'_>, lanes @ [a, b]: [Value; 2]) -> bool {
        const MOST_USERS: usize = 64;
        let (x, y) = (&e[a], &e[b]);
        let is_lanewise = matches!(x.op.shape(), Shape::Float(_))
            || matches!(x.op, Op::FpExt | Op::FpTrunc | Op::Bitcast | Op::Phi | Op::Select);
        if !is_lanewise || (x.op, x.ty, e.home(a)) != (y.op, y.ty, e.home(b)) || x.ty.is_vector() {
            return false;
        }
        let earlier = if self.positions[a.index()] < self.positions[b.index()] { a } else { b };
        let link = |at: u32| self.uses.get(at as usize);
        let mut users = std::iter::successors(link(self.first_use[earlier.index()]), |&&(_, next)| link(next));
        let is_later = |&(user, _): &(Value, u32)| {
            self.last_of(self.pair(user).map_or([user; 2], |pair| pair.lanes)) > self.last_of(lanes)
        };
        lanes.iter().all(|&lane| self.pair(lane).is_none())
            && (x.op == Op::Phi || users.by_ref().take(MOST_USERS).all(is_later) && users.next().is_none())
    }

    /// What it costs to have two values that are computed apart in one operand. Their other users are taken to want the
    /// same, and to share the cost.
    fn gathering_cost(&self, e: &Editor<'_>, lanes: [Value; 2]) -> i32 {
        let sharers = e.uses(lanes[0]).min(e.uses(lanes[1])).clamp(1, 8) as i32;
        // The register allocator can put a float anywhere unless it already has a neighbour.
        let is_bound = |&&lane: &&Value| e[lane].op.is_leaf() || e.uses(lane) > 1 || register_of(e, lane).is_some();
        let moves = if e.ty(lanes[0]).width() == 16 { 1 } else { lanes.iter().filter(is_bound).count() as i32 };
        INSTRUCTION * moves / sharers
    }

    fn grow(&mut self, e: &Editor<'_>, seed: [Value; 2]) {
        let (first, mut gain) = (self.pairs.len(), 0);
        // Users come before what they use. Each entry says whether its user wants the two lanes together.
        let mut pending = BinaryHeap::from([(0, seed, true)]);
        while let Some((_, lanes @ [a, b], is_wanted)) = pending.pop().filter(|_| self.allowance > 0) {
            self.allowance -= 1;
            let (op, is_half) = (e[a].op, e.ty(a).width() == 16);
            // The build that seeds a tree pays for gathering either way.
            let is_charged =
                is_wanted && self.pairs[first..].iter().take(4).any(|pair| !is_transparent(e[pair.lanes[0]].op));
            let gathering = if is_charged { self.gathering_cost(e, lanes) } else { 0 };
            if affinity(e, a, b) == 2 {
                gain += HALF
                    * (i32::from(is_charged && is_half && a != b)
                        - i32::from(is_charged && e.f.const_bits(a).is_some_and(|bits| bits != 0)));
            } else if let Some(pair) = self.pair(a).filter(|pair| pair.lanes.contains(&b)) {
                gain -= if pair.is_packed || is_transparent(op) { 0 } else { gathering };
            } else if self.can_pair(e, lanes) {
                let is_packed = match op {
                    Op::Phi => is_wanted && e.ty(a).is_float() && e.machine.has_pairs_of(e.ty(a)),
                    _ => {
                        matches!(op.shape(), Shape::Float(2 | 3)) && lanes.iter().all(|&lane| e.machine.packs(e, lane))
                    }
                };
                gain += match op {
                    _ if is_transparent(op) || op == Op::Phi && is_packed => 0,
                    _ if !is_packed => -gathering,
                    // The high half has to be moved down for a user that is not packed.
                    _ if is_half && !is_wanted => HALF,
                    _ => INSTRUCTION + i32::from(is_half && !is_charged) * INSTRUCTION,
                };
                let ([p, q, _], [r, s, _]) = (e[a].args, e[b].args);
                let is_crossed = (op.is_commutative() || op == Op::Fma)
                    && affinity(e, p, s) + affinity(e, q, r) > affinity(e, p, r) + affinity(e, q, s);
                let pair = Pair { lanes, is_crossed, is_packed };
                let wants = is_packed || is_wanted && is_transparent(op);
                let operands = pair
                    .operands(e)
                    .filter(|&[x, y]| e.ty(x) == e.ty(y) && !e.ty(x).is_vector() && e.ty(x) != Type::I1);
                pending.extend(operands.map(|operands| (self.last_of(operands), operands, wants)));
                lanes.iter().for_each(|lane| self.pair_of[lane.index()] = self.pairs.len() as u32);
                self.pairs.push(pair);
            } else {
                gain -= gathering;
            }
        }
        if gain <= 0 || self.allowance == 0 {
            self.pairs
                .drain(first..)
                .flat_map(|pair| pair.lanes)
                .for_each(|lane| self.pair_of[lane.index()] = UNPAIRED);
        }
    }

    /// The members of a packed pair become the lanes of its result, so their users need not change.
    fn rewrite(&self, e: &mut Editor<'_>) {
        let mut phis = Vec::new();
        for block in e.f.blocks.keys() {
            let (mut insts, mut after_phis) = (Vec::new(), Vec::new());
            for value in std::mem::take(&mut e.f[block].insts) {
                let is_phi = e[value].op == Op::Phi;
                let Some(pair) = self.pair(value).filter(|pair| pair.is_packed || !is_phi) else {
                    insts.extend(after_phis.drain(..if is_phi { 0 } else { after_phis.len() }));
                    insts.push(value);
                    continue;
                };
                if self.positions[value.index()] < self.last_of(pair.lanes) {
                    continue;
                }
                insts.extend(after_phis.drain(..if is_phi { 0 } else { after_phis.len() }));
                if pair.is_packed {
                    let (Inst { op, ty, flags, .. }, other) = (e[pair.lanes[0]], e[pair.lanes[1]].flags);
                    e.origin = e.f.origin_of(value);
                    let operands: Values =
                        pair.operands(e).map(|lanes| e.make(Op::Build, ty.vector(2), &lanes)).collect();
                    let packed = e.make(op, ty.vector(2), &operands);
                    e.f[packed].flags = flags & other;
                    match is_phi {
                        true => phis.extend(e.f[block].preds.iter().copied().zip(operands)),
                        false => insts.extend(operands),
                    }
                    insts.push(packed);
                    for (lane, index) in pair.lanes.into_iter().zip(0..) {
                        (e.f[lane].op, e.f[lane].flags) = (Op::Extract(index), Flags::empty());
                        e.f.set_args(lane, &[packed]);
                    }
                }
                (if is_phi { &mut after_phis } else { &mut insts }).extend(pair.lanes);
            }
            e.f[block].insts = insts;
        }
        phis.into_iter().for_each(|(pred, operand)| e.append(pred, &[operand]));
    }
}
