//! What is worked out once for each function: where its values live, and what its instructions need.
//!
//! A value is a run of words in its frame: one for every 64 bits of each scalar in it.

use std::ops::Range;
use std::rc::Rc;

use madcap_ir::{Block, Function, Inst, Kind, Module, Op, Symbol, Type, Types, Value};
use rustc_hash::FxHashMap;

use super::Target;
use super::intrinsic::Intrinsic;
use super::lane::{LaneOperation, LaneType, format_of};
use super::order::Order;
use crate::bits::low_bits;
use crate::fault::Fault;
use crate::float::Arithmetic;
use crate::memory::Word;

/// In all the frames of a block. Each takes 16 bytes.
pub const MOST_WORDS: usize = 1 << 26;

/// Where one word of a value lies in memory.
#[derive(Clone, Copy)]
pub struct Field {
    pub first_bit: u64,
    pub width: u32,
}

#[derive(Clone, Default)]
pub enum Prepared {
    #[default]
    Nothing,
    Lanes(LaneOperation),
    Intrinsic(Rc<Intrinsic>),
    Refused(Fault),
}

#[derive(Clone, Default)]
pub struct Slot {
    start: usize,
    pub fields: Rc<[Field]>,
    pub prepared: Prepared,
}

impl Slot {
    #[inline]
    pub fn words(&self) -> Range<usize> {
        self.start..self.start + self.fields.len()
    }
}

pub struct Plan<'a> {
    pub function: &'a Function,
    slots: Vec<Slot>,
    /// A new frame, with the constants in place.
    pub blank: Vec<Word>,
    /// Only where threads must keep in step with their wave.
    pub order: Option<Order>,
    flushes: [bool; 2],
}

fn add_fields(types: &Types, ty: Type, first_bit: u64, fields: &mut Vec<Field>) {
    match ty.kind() {
        Kind::Void | Kind::Opaque => {}
        Kind::Tuple => {
            fields.extend((0..ty.tuple_len().into()).map(|limb: u64| Field { first_bit: 64 * limb, width: 64 }))
        }
        Kind::Aggregate => {
            types.members(ty).for_each(|(member, at)| add_fields(types, member, first_bit + 8 * at, fields))
        }
        _ => {
            let width = types.lane_bits(ty);
            for lane in (0..u64::from(ty.lanes())).map(|lane| first_bit + lane * u64::from(width)) {
                fields.extend(
                    (0..width)
                        .step_by(64)
                        .map(|at| Field { first_bit: lane + u64::from(at), width: (width - at).min(64) }),
                );
            }
        }
    }
}

impl<'a> Plan<'a> {
    /// `address_of` gives a symbol's address.
    pub fn new(
        module: &Module,
        function: &'a Function,
        target: Target,
        keeps_in_step: bool,
        address_of: impl Fn(Symbol) -> u64,
    ) -> Result<Self, Fault> {
        let attribute = |key| module.prototype(function.symbol).and_then(|prototype| prototype.attributes.get(key));
        let general = attribute("denormal-fp-math");
        let flushes = [general, attribute("denormal-fp-math-f32").or(general)]
            .map(|mode| mode.is_some_and(|mode| mode.starts_with("preserve-sign")));
        let slots = vec![Slot::default(); function.value_count()];
        let mut plan = Self {
            function,
            slots,
            blank: Vec::new(),
            order: keeps_in_step.then(|| Order::of(function)).transpose()?,
            flushes,
        };
        let (mut layouts, mut intrinsics) = (FxHashMap::<Type, Rc<[Field]>>::default(), FxHashMap::default());
        let used = function.placed().flat_map(|value| function.args(value).iter().copied().chain([value]));
        let mut is_placed = vec![false; function.value_count()];
        for value in function.params.iter().copied().chain(used) {
            if std::mem::replace(&mut is_placed[value.index()], true) {
                continue;
            }
            let Inst { op, ty, .. } = function[value];
            let lane_words = if ty.is_compound() { 1 } else { module.types.lane_bits(ty).div_ceil(64).max(1) as usize };
            if (module.types.size(ty) / 8).max(module.types.scalars(ty))
                > MOST_WORDS.saturating_sub(plan.blank.len()) as u64
            {
                let name = module.symbols[function.symbol].display_name();
                return Err(Fault::new(format!(
                    "the values of '{name}' need more than the limit of {MOST_WORDS} words"
                )));
            }
            let fields = layouts.entry(ty).or_insert_with(|| {
                let mut fields = Vec::new();
                add_fields(&module.types, ty, 0, &mut fields);
                fields.into()
            });
            let prepared = match op {
                Op::Intrinsic(symbol) => {
                    intrinsics.entry(symbol).or_insert_with(|| prepare_intrinsic(module, symbol, target)).clone()
                }
                _ if LaneOperation::covers(op) => plan.prepare_lanes(&module.types, value),
                _ => Prepared::Nothing,
            };
            plan.slots[value.index()] = Slot { start: plan.blank.len(), fields: fields.clone(), prepared };
            let initial = match op {
                Op::Const(bits) => Word::from(bits.get()),
                Op::Symbol(symbol) => address_of(symbol).into(),
                _ => Word::UNDEFINED,
            };
            plan.blank.extend(fields.iter().enumerate().map(|(index, field)| {
                let word = if index % lane_words == 0 || initial.undefined != 0 { initial } else { Word::default() };
                word.rearranged(|bits| bits & low_bits(field.width))
            }));
        }
        Ok(plan)
    }

    #[inline]
    pub fn slot(&self, value: Value) -> &Slot {
        &self.slots[value.index()]
    }

    pub fn lane_type(&self, types: &Types, ty: Type) -> LaneType {
        let flushes = self.flushes[usize::from(ty.kind() == Kind::Float)];
        let float = format_of(ty).map(|format| Arithmetic {
            flushes_inputs: flushes,
            flushes_results: flushes,
            ..Arithmetic::ieee(format)
        });
        LaneType { width: types.lane_bits(ty) as usize, float }
    }

    fn prepare_lanes(&self, types: &Types, value: Value) -> Prepared {
        let (Inst { op, ty, flags, .. }, args) = (self.function[value], self.function.args(value));
        let operands =
            [args.first(), args.get(1).or(args.first())].map(|arg| arg.map_or(ty, |&arg| self.function[arg].ty));
        if [ty, operands[0]].iter().any(|ty| ty.kind() == Kind::Quad) {
            return Prepared::Refused(Fault::not_emulated(&format!("{} of fp128", op.name())));
        }
        // Flags on address arithmetic speak of objects, and loads and stores check those.
        let flags = if op == Op::PtrAdd { Default::default() } else { flags };
        Prepared::Lanes(LaneOperation {
            op,
            flags,
            operands: operands.map(|ty| self.lane_type(types, ty)),
            result: self.lane_type(types, ty),
        })
    }

    /// The words of a member, counted from the start of the whole.
    pub fn member_words(&self, types: &Types, whole: Value, index: u32) -> Range<usize> {
        let (ty, fields) = (self.function[whole].ty, &self.slot(whole).fields);
        if !ty.is_aggregate() {
            let length = fields.len() / (types.member_count(ty) as usize).max(1);
            return index as usize * length..(index as usize + 1) * length;
        }
        let start = |index: u64| match index < types.member_count(ty) {
            true => fields.partition_point(|field| field.first_bit < 8 * types.offset(ty, index)),
            false => fields.len(),
        };
        start(index.into())..start(u64::from(index) + 1)
    }

    pub fn instruction(&self, block: Block, index: usize) -> Value {
        self.function[block].insts[index]
    }
}

fn prepare_intrinsic(module: &Module, symbol: Symbol, target: Target) -> Prepared {
    let name = module.symbols[symbol].display_name();
    let intrinsic = Intrinsic::of(module, symbol, target);
    intrinsic.map_or_else(
        || Prepared::Refused(Fault::not_emulated(&name)),
        |intrinsic| Prepared::Intrinsic(intrinsic.into()),
    )
}
