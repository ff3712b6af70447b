//! The report on multiply-adds.
//!
//! The candidates are found as a function enters its back end. Each instruction keeps its place in the input from then
//! on, so the machine instructions that have a candidate's place are what became of it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use madcap_ir::diagnostic::Location;
use madcap_ir::*;
use madcap_llvm::Input;
use madcap_opt::Editor;

use super::{Places, in_program};
use crate::{Contraction, Options};

/// An addition of a product, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MultiplyAdd {
    /// The kernel or function that holds it after inlining.
    pub function: String,
    /// Of the addition: in the user's program if the input has line tables, and else in the input.
    pub location: Location,
    /// As LLVM spells it.
    pub ty: String,
    /// How many copies of it inlining and unrolling have made.
    pub copies: usize,
    /// The one instruction that does both, if there is one.
    pub instruction: Option<String>,
    /// Why there is none.
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Reason {
    NoContractFlag,
    ContractionOff,
    /// The portable rule sees only a product that is the addition's operand in the input.
    IndirectProduct,
    ProductUsedAgain,
    ProductInOtherBlock,
    /// The GPU's unfused multiply-add needs no permission, but flushes denormals.
    DenormalsOn,
    FeatureMissing,
    Unoptimized,
    /// PTX adds to a wide product apart, and ptxas joins the two.
    LeftToPtxas,
    /// The addition has become part of an address, or of some other instruction.
    Absorbed,
}

impl Reason {
    /// A name for programs, and words for people.
    fn spellings(self) -> [&'static str; 2] {
        match self {
            Self::NoContractFlag => ["no-contract-flag", "no 'contract' flag"],
            Self::ContractionOff => ["contraction-off", "contraction is off"],
            Self::IndirectProduct => ["indirect-product", "the product comes through a variable or a call"],
            Self::ProductUsedAgain => ["product-used-again", "product used again"],
            Self::ProductInOtherBlock => ["product-in-other-block", "product in another block"],
            Self::DenormalsOn => ["denormals-on", "denormals on"],
            Self::FeatureMissing => ["feature-missing", "feature missing"],
            Self::Unoptimized => ["O0", "-O0"],
            Self::LeftToPtxas => ["left-to-ptxas", "left for ptxas to join"],
            Self::Absorbed => ["absorbed", "absorbed by other instructions"],
        }
    }

    /// As the JSON report has it.
    pub fn name(self) -> &'static str {
        self.spellings()[0]
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.spellings()[1])
    }
}

pub(crate) struct Survey<'a> {
    options: &'a Options,
    places: Places<'a>,
    /// By place in the input: the flags of each addition and multiplication there. Expansions have none.
    flags: HashMap<u32, Flags>,
}

pub(crate) struct Candidate {
    sum: Value,
    origin: Origin,
    op: Op,
    ty: Type,
    /// Whether the input marks both operations `contract`.
    is_marked: bool,
    is_product_shared: bool,
    is_product_remote: bool,
}

/// What a back end has made of a function.
pub(crate) struct Choices {
    /// Each instruction's place in the input, and its name.
    pub instructions: Vec<(u32, String)>,
    /// If the GPU has an unfused multiply-add of floats, whether the function flushes denormals as that does.
    pub flushes_like_mad: Option<bool>,
}

impl<'a> Survey<'a> {
    pub fn of(functions: &[Function], input: Input<'a>, options: &'a Options) -> Self {
        use Op::*;
        let arithmetic = functions.iter().filter(|f| !input.is_in_library(f.origin.offset)).flat_map(|f| {
            let is_relevant = |&value: &Value| matches!(f[value].op, Add | FAdd | FSub | FMul | Fma | FMulAdd);
            f.placed().filter(is_relevant).map(|value| (f.origin_of(value).offset, f[value].flags))
        });
        Self { options, places: Places::new(input.source), flags: arithmetic.collect() }
    }

    pub fn candidates(&self, e: &Editor<'_>) -> Vec<Candidate> {
        let (mut uses, mut homes) = (vec![0u32; e.f.value_count()], vec![Block::ENTRY; e.f.value_count()]);
        for (block, data) in &e.f.blocks {
            for &value in &data.insts {
                homes[value.index()] = block;
                e.f.args(value).iter().for_each(|arg| uses[arg.index()] += 1);
            }
        }
        let flags_of = |value: Value| self.flags.get(&e.f.origin_of(value).offset).copied();
        let is_marked = |value| flags_of(value).is_some_and(|flags| flags.contains(Flags::CONTRACT));
        let product_in = |&term: &Value| {
            let term = if e[term].op == Op::FNeg { e[term].args[0] } else { term };
            let is_shift = e.with_constant(term, Op::Mul).is_some_and(|(_, factor)| factor.is_power_of_two());
            (matches!(e[term].op, Op::FMul | Op::Mul) && !is_shift).then_some(term)
        };
        let candidate = |sum: Value| {
            let Inst { op, ty, .. } = e[sum];
            let product = match op {
                Op::Fma | Op::FMulAdd => sum,
                Op::Add | Op::FAdd | Op::FSub => {
                    e.f.args(sum)
                        .iter()
                        .filter_map(product_in)
                        .min_by_key(|&term| (!is_marked(term), uses[term.index()]))?
                }
                _ => return None,
            };
            flags_of(sum).map(|_| Candidate {
                sum,
                origin: e.f.origin_of(sum),
                op,
                ty,
                is_marked: op == Op::FMulAdd || is_marked(sum) && is_marked(product),
                is_product_shared: product != sum && uses[product.index()] > 1,
                is_product_remote: homes[product.index()] != homes[sum.index()],
            })
        };
        e.in_order().filter_map(candidate).collect()
    }

    /// `e` is the function after its last pass.
    pub fn explain(&self, e: &Editor<'_>, candidates: Vec<Candidate>, choices: &Choices) -> Vec<MultiplyAdd> {
        let mut by_place = HashMap::<u32, Vec<&str>>::new();
        choices.instructions.iter().for_each(|(offset, name)| by_place.entry(*offset).or_default().push(name));
        by_place.values_mut().for_each(|names| (names.sort_unstable(), names.dedup()).1);
        // A packed instruction has the place of one of its two lanes.
        let lanes = e.f.values().filter_map(|value| match e[value] {
            Inst { op: Op::Extract(_), args: [pair, ..], .. } if matches!(e[pair].op.shape(), Shape::Float(2 | 3)) => {
                Some([value, pair].map(|value| e.f.origin_of(value).offset).into())
            }
            _ => None,
        });
        let packed_with: HashMap<u32, u32> =
            lanes.filter(|(lane, _): &(u32, u32)| self.flags.contains_key(lane)).collect();

        let mut outcomes = BTreeMap::<_, (Candidate, usize)>::new();
        for candidate in candidates {
            let offset = candidate.origin.offset;
            let names = by_place.get(packed_with.get(&offset).unwrap_or(&offset)).map_or(&[][..], Vec::as_slice);
            let outcome = match candidate.op {
                Op::Add => self.integer_outcome(e, &candidate, names, &by_place),
                _ => self.float_outcome(e, &candidate, names, choices),
            };
            outcomes.entry((offset, outcome)).or_insert((candidate, 0)).1 += 1;
        }
        let describe =
            |((_, outcome), (Candidate { origin, ty, .. }, copies)): ((_, Result<&str, _>), _)| MultiplyAdd {
                function: e.module.symbols[e.f.symbol].display_name().into_owned(),
                location: in_program(e.module, origin).unwrap_or_else(|| self.places.in_input(origin.offset)),
                ty: e.types().name(ty),
                copies,
                instruction: outcome.as_ref().ok().map(|name| name.to_string()),
                reasons: outcome.err().unwrap_or_default(),
            };
        outcomes.into_iter().map(describe).collect()
    }

    fn integer_outcome<'n>(
        &self,
        e: &Editor<'_>,
        candidate: &Candidate,
        names: &[&'n str],
        by_place: &HashMap<u32, Vec<&str>>,
    ) -> Result<&'n str, Vec<Reason>> {
        if let Some(name) = names.iter().find(|name| name.contains("mad")) {
            return Ok(name);
        }
        let is_wide = |&term: &Value| {
            let names = by_place.get(&e.f.origin_of(term).offset);
            names.is_some_and(|names| names.iter().any(|name| name.starts_with("mul.wide")))
        };
        Err(vec![match () {
            _ if names.is_empty() => Reason::Absorbed,
            _ if candidate.is_product_shared => Reason::ProductUsedAgain,
            _ if candidate.is_product_remote => Reason::ProductInOtherBlock,
            _ if self.options.level == 0 => Reason::Unoptimized,
            _ if candidate.ty == Type::I64 && e.f.args(candidate.sum).iter().any(is_wide) => Reason::LeftToPtxas,
            _ => Reason::FeatureMissing,
        }])
    }

    fn float_outcome<'n>(
        &self,
        e: &Editor<'_>,
        candidate: &Candidate,
        names: &[&'n str],
        choices: &Choices,
    ) -> Result<&'n str, Vec<Reason>> {
        let (&Candidate { op, ty, is_marked, .. }, mode) = (candidate, e.machine.contraction());
        let is_portable = self.options.contraction == Some(Contraction::Portable);
        let flushes_like_mad = choices.flushes_like_mad.filter(|_| ty.lane() == Type::F32);
        let obstacle = match () {
            _ if op == Op::Fma => None,
            _ if !self.options.may_fuse() => Some(Reason::FeatureMissing),
            _ if mode == Contraction::Off && !is_portable => Some(Reason::ContractionOff),
            _ if !is_marked && mode != Contraction::Fast => Some(Reason::NoContractFlag),
            _ if is_portable => Some(Reason::IndirectProduct),
            _ if self.options.level == 0 && op != Op::FMulAdd => Some(Reason::Unoptimized),
            _ => (!e.machine.prefers_fma(ty.lane())).then_some(Reason::FeatureMissing),
        };
        let is_unfused_mad = |name: &str| name.starts_with("v_ma") && !name.starts_with("v_max");
        let does_both = |name: &&&str| match obstacle {
            None => name.contains("fma") || name.starts_with("mad"),
            Some(_) => is_unfused_mad(name),
        };
        if let Some(name) = names.iter().find(does_both) {
            return Ok(name);
        }
        let against_mad = flushes_like_mad.filter(|_| !is_portable).and_then(|flushes| match () {
            _ if !flushes => Some(Reason::DenormalsOn),
            _ if candidate.is_product_shared => Some(Reason::ProductUsedAgain),
            _ => candidate.is_product_remote.then_some(Reason::ProductInOtherBlock),
        });
        Err(match obstacle {
            None if names.is_empty() => vec![Reason::Absorbed],
            // The GPU has a fused form, but the unfused one is quicker.
            Some(Reason::FeatureMissing) if flushes_like_mad == Some(true) => against_mad.into_iter().collect(),
            _ => [obstacle.unwrap_or(Reason::FeatureMissing)].into_iter().chain(against_mad).collect(),
        })
    }
}
