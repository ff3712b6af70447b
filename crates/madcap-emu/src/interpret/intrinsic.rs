//! The vendors' intrinsics, recognised by name.

use madcap_ir::{Module, Signature, Symbol, Type};

use super::lane::format_of;
use super::{Target, Vendor};
use crate::address_map::Region;
use crate::bits::{low_bits, permute_bytes, sign_extend};
use crate::collective::{Collective, Reduction, Shuffle, Tally};
use crate::float::{Arithmetic, Format, Rounding, maximum_number, minimum_number};
use crate::special_register::SpecialRegister;

pub type PureFunction = Box<dyn Fn([u64; 3]) -> u64>;

pub enum Intrinsic {
    Nothing,
    Trap,
    Yield,
    SaveStack,
    RestoreStack,
    /// `va_start` and `va_copy`.
    StartList,
    CopyList,
    /// Of each lane of its operands.
    Pure(PureFunction),
    Special(SpecialRegister),
    IsIn(Region),
    HiddenArguments,
    DispatchPacket,
    /// Adds to its second operand how many bits of the first stand for lanes below this one, from this lane on.
    CountLanesBelow(usize),
    /// Barrier 0, for the whole block.
    Barrier(Option<Tally>),
    /// Its first operand is the barrier.
    NumberedBarrier(Option<Tally>),
    /// With the index of the operand that names the members, if any does.
    Nvidia(Collective, Option<usize>),
    Amd(WaveOperation),
}

/// AMD's operations across the active lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaveOperation {
    Sync,
    Ballot,
    ReadFirstLane,
    ReadLane,
    PullPermute,
}

fn pure(function: impl Fn([u64; 3]) -> u64 + 'static) -> Option<Intrinsic> {
    Some(Intrinsic::Pure(Box::new(function)))
}

impl Intrinsic {
    pub fn of(module: &Module, symbol: Symbol, target: Target) -> Option<Self> {
        let (name, signature) = (module.symbols[symbol].display_name(), &module.prototype(symbol)?.signature);
        let parts: Vec<&str> = name.split('.').skip(1).collect();
        match parts[..] {
            ["trap" | "debugtrap" | "ubsantrap"] => Some(Self::Trap),
            ["va_start", ..] if !signature.params.is_empty() => Some(Self::StartList),
            ["va_copy", ..] if signature.params.len() == 2 => Some(Self::CopyList),
            ["va_end", ..] => Some(Self::Nothing),
            ["stacksave", ..] => Some(Self::SaveStack),
            ["stackrestore", ..] => Some(Self::RestoreStack),
            ["readcyclecounter" | "readsteadycounter"] => SpecialRegister::named("clock64").map(Self::Special),
            ["nvvm", ref rest @ ..] if target.vendor == Vendor::Nvidia => Self::nvidia(rest, signature),
            ["amdgcn", ref rest @ ..] if target.vendor == Vendor::Amd => Self::amd(rest, signature, target),
            _ => None,
        }
    }

    /// Whether its result depends on which lanes happen to run it together.
    pub fn needs_lanes_in_step(&self) -> bool {
        matches!(self, Self::Amd(_) | Self::Nvidia(_, None))
    }

    fn nvidia(parts: &[&str], signature: &Signature) -> Option<Self> {
        let choose = |name: &str, choices: &[(&str, Collective)]| {
            let collective = choices.iter().find(|(known, _)| *known == name)?.1;
            let members = if matches!(collective, Collective::Reduce(_)) { 1 } else { 0 };
            Some(Self::Nvidia(collective, parts.contains(&"sync").then_some(members)))
        };
        let tally = |name| {
            [("popc", Tally::Count), ("and", Tally::All), ("or", Tally::Any)]
                .into_iter()
                .find(|(known, _)| *known == name)
        };
        let shuffles =
            [("up", Shuffle::Up), ("down", Shuffle::Down), ("bfly", Shuffle::Butterfly), ("idx", Shuffle::Index)];
        let reductions = [
            ("add", Reduction::Add),
            ("and", Reduction::And),
            ("or", Reduction::Or),
            ("xor", Reduction::Xor),
            ("min", Reduction::SignedMin),
            ("max", Reduction::SignedMax),
            ("umin", Reduction::UnsignedMin),
            ("umax", Reduction::UnsignedMax),
        ];
        use Collective::{ActiveMask, All, Any, Ballot, Elect, MatchAll, MatchAny, Reduce, Sync, Uniform};
        match *parts {
            ["read", "ptx", "sreg", "lanemask", relation] => {
                SpecialRegister::named(&format!("lanemask_{relation}")).map(Self::Special)
            }
            ["read", "ptx", "sreg", ref name @ ..] => SpecialRegister::named(&name.join(".")).map(Self::Special),
            ["barrier0"] => Some(Self::Barrier(None)),
            ["barrier0", kind] => Some(Self::Barrier(Some(tally(kind)?.1))),
            ["bar" | "barrier", "sync"] | ["barrier", "n"] | ["barrier", "cta", "sync", .., "all"] => {
                Some(Self::NumberedBarrier(None))
            }
            ["barrier", "cta", "red", kind, .., "all"] => Some(Self::NumberedBarrier(Some(tally(kind)?.1))),
            ["bar", "warp", "sync"] => Some(Self::Nvidia(Sync, Some(0))),
            ["activemask"] => Some(Self::Nvidia(ActiveMask, None)),
            ["elect", "sync"] => Some(Self::Nvidia(Elect, Some(0))),
            ["shfl", .., mode, _] => {
                choose(mode, &shuffles.map(|(name, shuffle)| (name, Collective::Shuffle(shuffle))))
            }
            ["vote", mode, ..] => choose(mode, &[("all", All), ("any", Any), ("uni", Uniform), ("ballot", Ballot)]),
            ["match", mode, ..] => choose(mode, &[("all", MatchAll), ("any", MatchAny)]),
            ["redux", "sync", kind] => choose(kind, &reductions.map(|(name, reduction)| (name, Reduce(reduction)))),
            ["membar" | "fence" | "prefetch" | "prefetchu" | "griddepcontrol", ..] => Some(Self::Nothing),
            ["nanosleep"] => Some(Self::Yield),
            ["isspacep", "global"] => Some(Self::IsIn(Region::Global)),
            ["isspacep", "shared"] => Some(Self::IsIn(Region::Shared)),
            ["isspacep", "local"] => Some(Self::IsIn(Region::Local)),
            ["isspacep", "const"] => Some(Self::IsIn(Region::Constant)),
            ["prmt"] => pure(|[a, b, c]| permute_bytes(a, b, c)),
            ["mul24", kind] => product(24, kind == "i", 0),
            ["mulhi", kind] if signature.result.ty.is_small_int() => {
                product(signature.result.ty.width(), !kind.starts_with('u'), signature.result.ty.width())
            }
            ["d2i", "lo"] => pure(|[a, ..]| a),
            ["d2i", "hi"] => pure(|[a, ..]| a >> 32),
            ["lohi", "i2d"] => pure(|[low, high, _]| high << 32 | low),
            [name, ref modifiers @ ..] => float_function(name, modifiers, signature),
            [] => None,
        }
    }

    fn amd(parts: &[&str], signature: &Signature, target: Target) -> Option<Self> {
        match *parts {
            ["workitem", "id", axis] => SpecialRegister::named(&format!("tid.{axis}")).map(Self::Special),
            ["workgroup", "id", axis] => SpecialRegister::named(&format!("ctaid.{axis}")).map(Self::Special),
            ["wavefrontsize"] => pure(move |_| target.wave_size as u64),
            ["implicitarg", "ptr"] => Some(Self::HiddenArguments),
            ["dispatch", "ptr"] => Some(Self::DispatchPacket),
            ["s", "barrier"] | ["s", "barrier", "wait"] => Some(Self::Barrier(None)),
            ["s", "barrier", "signal"] | ["s", "waitcnt" | "setprio" | "nop"] | ["sched" | "iglp", ..] => {
                Some(Self::Nothing)
            }
            ["s", "sleep"] => Some(Self::Yield),
            ["mbcnt", half] => Some(Self::CountLanesBelow(if half == "lo" { 0 } else { 32 })),
            ["wave", "barrier"] => Some(Self::Amd(WaveOperation::Sync)),
            ["ballot", ..] => Some(Self::Amd(WaveOperation::Ballot)),
            ["readfirstlane", ..] => Some(Self::Amd(WaveOperation::ReadFirstLane)),
            ["readlane", ..] => Some(Self::Amd(WaveOperation::ReadLane)),
            ["ds", "bpermute"] => Some(Self::Amd(WaveOperation::PullPermute)),
            ["is", "shared"] => Some(Self::IsIn(Region::Shared)),
            ["is", "private"] => Some(Self::IsIn(Region::Local)),
            ["mul", kind @ ("i24" | "u24"), ..] => product(24, kind == "i24", 0),
            ["mulhi", kind @ ("i24" | "u24")] => product(24, kind == "i24", 32),
            ["rcp" | "sqrt", ..] => float_function(parts[0], &[], signature),
            ["rsq", _] => float_function("rsqrt", &[], signature),
            ["exp2", ..] => float_function("ex2", &[], signature),
            ["log", _] => float_function("lg2", &[], signature),
            _ => None,
        }
    }
}

/// The product of the low `width` bits of two numbers, from bit `shift` on.
fn product(width: u32, is_signed: bool, shift: u32) -> Option<Intrinsic> {
    let factor =
        move |bits| if is_signed { i128::from(sign_extend(bits, width)) } else { i128::from(bits & low_bits(width)) };
    pure(move |[a, b, _]| (factor(a).wrapping_mul(factor(b)) >> shift) as u64)
}

/// NVVM's float functions and conversions, whose names list their modes.
fn float_function(name: &str, modifiers: &[&str], signature: &Signature) -> Option<Intrinsic> {
    let (from, to) = (signature.params.first()?.ty, signature.result.ty);
    let is_known = |modifier: &&str| {
        let is_type = modifier.trim_start_matches("v2").trim_end_matches("x2").trim_start_matches('b');
        Rounding::named(modifier).is_some()
            || matches!(is_type, "ftz" | "approx" | "full" | "nan" | "f" | "d" | "f16" | "f32" | "f64")
    };
    if !modifiers.iter().all(is_known) || from.lanes() != to.lanes() {
        return None;
    }
    let rounding = modifiers.iter().find_map(|modifier| Rounding::named(modifier)).unwrap_or(Rounding::NearestEven);
    let (flushes, keeps_nan) = (modifiers.contains(&"ftz"), modifiers.contains(&"nan"));
    let mode_of = |ty: Type| {
        format_of(ty).map(|format| Arithmetic { format, rounding, flushes_inputs: flushes, flushes_results: flushes })
    };
    let (mode, function): (_, fn(f64) -> f64) = match (name, mode_of(from), mode_of(to)) {
        ("i2f" | "i2d" | "ll2f" | "ll2d" | "ui2f" | "ui2d" | "ull2f" | "ull2d", None, Some(mode))
            if from.is_small_int() =>
        {
            let is_signed = !name.starts_with('u');
            return pure(move |[a, ..]| match is_signed {
                true => mode.format.encode_integer(from.signed(a).unsigned_abs().into(), from.signed(a) < 0, rounding),
                false => mode.format.encode_integer(a.into(), false, rounding),
            });
        }
        ("f2i" | "d2i" | "f2ll" | "d2ll" | "f2ui" | "d2ui" | "f2ull" | "d2ull", Some(mode), None)
            if to.is_small_int() =>
        {
            let least = if name.contains('u') { 0 } else { -i128::from(to.sign_bit()) };
            let nan = if mode.format == Format::F64 || to.width() == 64 { to.sign_bit() } else { 0 };
            return pure(move |[a, ..]| match rounding.to_integral(mode.input(a)) {
                value if value.is_nan() => nan,
                value => (value as i128).clamp(least, least + i128::from(to.mask())) as u64,
            });
        }
        ("d2f" | "f2bf16", Some(input), Some(mode)) => return pure(move |[a, ..]| mode.result(input.input(a))),
        (_, Some(mode), _) if from == to => match name {
            "add" => return pure(move |[a, b, _]| mode.add(a, b)),
            "mul" => return pure(move |[a, b, _]| mode.mul(a, b)),
            "div" => return pure(move |[a, b, _]| mode.div(a, b)),
            "fma" => return pure(move |[a, b, c]| mode.fma(a, b, c)),
            "rcp" => return pure(move |[a, ..]| mode.div(mode.format.one(), a)),
            "sqrt" => return pure(move |[a, ..]| mode.sqrt(a)),
            "fmin" | "fmax" => {
                let choose = if name == "fmin" { minimum_number } else { maximum_number };
                return pure(move |[a, b, _]| match (mode.input(a), mode.input(b)) {
                    (a, b) if keeps_nan && (a.is_nan() || b.is_nan()) => mode.format.quiet_nan(),
                    (a, b) => mode.result(choose(a, b)),
                });
            }
            "fabs" => (mode, f64::abs),
            "floor" => (mode, f64::floor),
            "ceil" => (mode, f64::ceil),
            "trunc" => (mode, f64::trunc),
            "round" => (mode, f64::round_ties_even),
            "saturate" => (mode, |value| if value > 0.0 { value.min(1.0) } else { 0.0 }),
            "rsqrt" => (mode, |value| value.sqrt().recip()),
            "ex2" => (mode, f64::exp2),
            "lg2" => (mode, f64::log2),
            "sin" => (mode, f64::sin),
            "cos" => (mode, f64::cos),
            "tanh" => (mode, f64::tanh),
            _ => return None,
        },
        _ => return None,
    };
    pure(move |[a, ..]| mode.result(function(mode.input(a))))
}
