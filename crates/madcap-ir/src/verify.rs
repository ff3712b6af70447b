//! Rejects ill-formed functions. It runs on all input, and between passes on request.

use crate::*;

/// The most scalars that one value may hold.
const MAX_SCALARS: u64 = 1 << 16;

/// Checks the block structure, the types of every instruction, and that definitions dominate their uses.
pub fn verify(module: &Module, f: &Function) -> Result<(), Fault> {
    let fault = |value, message: String| Fault::new(f.origin_of(value).offset, message);
    if f.blocks.is_empty() || !f[Block::ENTRY].preds.is_empty() {
        return Err(Fault::new(f.origin.offset, "a function needs an entry block that nothing branches to"));
    }
    let dominators = Dominators::of(f);
    // Each value's block, and its place there counted from one.
    let mut places = vec![(Block::ENTRY, 0u32); f.value_count()];
    for (block, data) in &f.blocks {
        for (place, value) in (1..).zip(&data.insts) {
            places[value.index()] = (block, place);
        }
    }
    let checker = Checker { module, types: &module.types, f };
    for (block, data) in &f.blocks {
        let reachable = dominators.is_reachable(block);
        if reachable && data.insts.is_empty() {
            return Err(Fault::new(f.origin.offset, format!("{block} is empty")));
        }
        let phis = f.phis(block).len();
        for (index, &value) in data.insts.iter().enumerate() {
            let is_phi = f[value].op == Op::Phi;
            if is_phi && index >= phis {
                return Err(fault(value, "phis must come first in their block".into()));
            }
            if f[value].op.is_terminator() != (index + 1 == data.insts.len()) {
                return Err(fault(value, "a block must end with its one terminator".into()));
            }
            checker.check(value, block).map_err(|rule| fault(value, checker.explain(value, rule)))?;
            for (position, &arg) in f.args(value).iter().enumerate() {
                let (home, place) = places[arg.index()];
                if place == 0 && f[arg].op.is_leaf() {
                    checker.check_size(f[arg].ty).map_err(|rule| fault(value, checker.explain(value, rule)))?;
                    continue;
                }
                let user = if is_phi { data.preds[position] } else { block };
                let in_order = is_phi || home != block || place as usize <= index;
                let dominated = !dominators.is_reachable(user) || in_order && dominators.dominates(home, user);
                if place == 0 || !dominated {
                    return Err(fault(value, "an operand is not defined on every path to this instruction".into()));
                }
            }
        }
    }
    Ok(())
}

struct Checker<'a> {
    module: &'a Module,
    types: &'a Types,
    f: &'a Function,
}

type Rule = &'static str;

fn need(holds: bool, rule: Rule) -> Result<(), Rule> {
    if holds { Ok(()) } else { Err(rule) }
}

fn same_shape(a: Type, b: Type) -> bool {
    a.lanes() == b.lanes() && a.is_vector() == b.is_vector()
}

fn is_scalar_int(ty: Type) -> bool {
    ty.is_int() && !ty.is_vector()
}

/// How many pieces of one type make up a vector or an integer.
fn piece_count(whole: Type, piece: Type) -> Option<u32> {
    if whole.is_vector() {
        let fits = piece.lane() == whole.lane() && whole.lanes().is_multiple_of(piece.lanes());
        return fits.then(|| whole.lanes() / piece.lanes());
    }
    (is_scalar_int(whole) && is_scalar_int(piece)).then(|| whole.width().div_ceil(piece.width()))
}

impl Checker<'_> {
    #[cold]
    fn explain(&self, value: Value, rule: Rule) -> String {
        let inst = &self.f[value];
        let operands: Vec<_> = self.f.args(value).iter().take(8).map(|&arg| self.types.name(self.f[arg].ty)).collect();
        format!("invalid '{}' from ({}) to {}: {rule}", inst.op.name(), operands.join(", "), self.types.name(inst.ty))
    }

    fn check(&self, value: Value, block: Block) -> Result<(), Rule> {
        let Inst { op, ty, .. } = self.f[value];
        let args = self.f.args(value);
        let type_of = |index: usize| args.get(index).map_or(Type::VOID, |&arg| self.f[arg].ty);
        let all_are = |count: usize, ty: Type| args.len() == count && args.iter().all(|&arg| self.f[arg].ty == ty);
        let (a, b) = (type_of(0), type_of(1));
        let gives_condition = ty == a.with_lane(Type::I1);
        match op.shape() {
            Shape::Int(count) => {
                need(ty.is_int() && all_are(count, ty), "it takes integers of one type")?;
                return need(op != Op::ByteSwap || ty.width() % 16 == 0, "it takes an even number of bytes");
            }
            Shape::Float(count) => return need(ty.is_float() && all_are(count, ty), "it takes floats of one type"),
            Shape::Overflow => return need(a.is_int() && all_are(2, a) && gives_condition, "it takes two integers"),
            Shape::Convert => return need(args.len() == 1 && self.converts(op, a, ty), "there is no such conversion"),
            Shape::Other => {}
        }
        self.check_size(ty)?;
        let succs = self.f[block].succs.len();
        match op {
            Op::ICmp(_) => need(
                (a.is_int() || a.is_pointer()) && all_are(2, a) && gives_condition,
                "it takes two integers or pointers of one type",
            ),
            Op::FCmp(_) => need(a.is_float() && all_are(2, a) && gives_condition, "it takes two floats of one type"),
            Op::IsFpClass(_) => need(a.is_float() && args.len() == 1 && gives_condition, "it takes a float"),
            Op::Phi => need(
                ty != Type::VOID && all_are(self.f[block].preds.len(), ty),
                "it takes one value of its type for each predecessor",
            ),
            Op::Select => need(
                (a == Type::I1 || a == ty.with_lane(Type::I1)) && b == ty && type_of(2) == ty,
                "it takes a condition and two values of one type",
            ),
            Op::Freeze => need(all_are(1, ty), "it keeps its operand's type"),
            Op::Bitcast => {
                let has_bits = |ty: Type| ty.is_int() || ty.is_float();
                let pointers = a.is_pointer() && a.lane() == ty.lane() && a.lanes() == ty.lanes();
                let numbers = has_bits(a) && has_bits(ty) && self.types.bits(a) == self.types.bits(ty);
                need(pointers || numbers, "it takes numbers of one size, or pointers in one address space")
            }
            Op::PtrAdd => need(a == ty && a.is_pointer() && b == self.types.offset_type(a), "it offsets a pointer"),
            Op::Ldexp => need(a == ty && a.is_float() && b.is_int() && same_shape(a, b), "it scales a float"),
            Op::FrexpExponent => need(
                a.is_float() && ty.is_int() && ty == a.with_lane(ty.lane()),
                "it takes a float and gives an integer",
            ),
            Op::Powi => need(a == ty && a.is_float() && is_scalar_int(b), "it takes a float and an integer"),
            Op::Build => need(self.builds(ty, args), "the members do not fit the type"),
            Op::Extract(index) if a.kind() == Kind::Tuple => need(index < a.tuple_len(), "there is no such result"),
            Op::Extract(index) if a.is_aggregate() => {
                need(self.types.member(a, index.into()) == Some(ty), "there is no such member")
            }
            Op::Extract(index) => need(piece_count(a, ty).is_some_and(|count| index < count), "there is no such piece"),
            Op::Insert(index) => {
                need(a == ty && self.types.member(a, index.into()) == Some(b), "there is no such member")
            }
            Op::ExtractAt => {
                need(a.is_vector() && a.lane() == ty && is_scalar_int(b), "it takes a vector and an index")
            }
            Op::InsertAt => need(
                a == ty && a.is_vector() && a.lane() == b && is_scalar_int(type_of(2)),
                "it takes a vector, a lane value and an index",
            ),
            Op::Shuffle(_) => {
                need(a.is_vector() && a == b && ty.is_vector() && a.lane() == ty.lane(), "it takes two like vectors")?;
                let exists = |&lane: &u32| lane == Function::UNDEF_LANE || lane < 2 * a.lanes();
                need(self.f.shuffle_mask(value).iter().all(exists), "the mask names a lane that does not exist")
            }
            Op::AddLimbs | Op::SubLimbs => need(all_are(2 * ty.tuple_len() as usize, Type::I64), "it takes limbs"),
            Op::Alloca(..) => need(ty.is_address() && block == Block::ENTRY, "a fixed slot belongs in the entry block"),
            Op::DynamicAlloca(_) => need(ty.is_address() && is_scalar_int(a), "it takes a size"),
            Op::LifetimeStart | Op::LifetimeEnd | Op::VaArg => need(a.is_address(), "it takes a pointer"),
            Op::Load(access) => {
                need(!matches!(access.ordering, Ordering::Release | Ordering::AcqRel), "a load cannot release")?;
                self.check_access(access, a, ty)
            }
            Op::Store(access) => {
                need(!matches!(access.ordering, Ordering::Acquire | Ordering::AcqRel), "a store cannot acquire")?;
                self.check_access(access, a, b)
            }
            Op::Atomic(operation, access) => {
                let suits = if operation.is_float() { ty.is_float() } else { is_scalar_int(ty) };
                need(b == ty && (suits || operation == AtomicOp::Exchange), "the operation does not suit the type")?;
                self.check_access(access, a, ty)
            }
            Op::CompareSwap(access) => {
                let suits = is_scalar_int(ty) || ty.is_address();
                need(suits && b == ty && type_of(2) == ty, "it takes two integers or pointers of one type")?;
                self.check_access(access, a, ty)
            }
            Op::Fence(ordering, _) => need(ordering.acquires() || ordering.releases(), "it must acquire or release"),
            Op::MemCopy(_) | Op::MemMove(_) => need(
                a.is_address() && b.is_address() && is_scalar_int(type_of(2)),
                "it takes two pointers and a length",
            ),
            Op::MemSet(_) => need(
                a.is_address() && b == Type::I8 && is_scalar_int(type_of(2)),
                "it takes a pointer, a byte and a length",
            ),
            Op::Call(call) => {
                need(a.is_address(), "the callee must be a pointer")?;
                need(self.matches(&self.module.calls[call], &args[1..], ty), "the arguments do not fit the type")
            }
            Op::Jump => need(succs == 1, "it has one successor"),
            Op::Branch => need(succs == 2 && all_are(1, Type::I1), "the condition must be an i1"),
            Op::Switch => self.check_switch(args, succs),
            Op::Return => {
                let result = self.module.prototype(self.f.symbol).map(|prototype| prototype.signature.result.ty);
                need(succs == 0 && result == Some(a), "the value must have the function's result type")
            }
            _ => need(!op.is_leaf(), "a leaf is in no block"),
        }
    }

    fn check_size(&self, ty: Type) -> Result<(), Rule> {
        if !ty.is_aggregate() {
            return Ok(());
        }
        need(self.types.is_sized(ty), "the type has no size")?;
        need(self.types.scalars(ty) <= MAX_SCALARS, "a value may hold at most 65536 scalars")
    }

    fn converts(&self, op: Op, from: Type, to: Type) -> bool {
        let (ints, floats) = (from.is_int() && to.is_int(), from.is_float() && to.is_float());
        same_shape(from, to)
            && match op {
                Op::Trunc => ints && from.width() > to.width(),
                Op::ZExt | Op::SExt => ints && from.width() < to.width(),
                Op::FpTrunc => floats && from.width() > to.width(),
                Op::FpExt => floats && from.width() < to.width(),
                Op::UiToFp | Op::SiToFp => from.is_int() && to.is_float(),
                Op::PtrToInt => from.is_pointer() && to == self.types.as_int(from),
                Op::IntToPtr => to.is_pointer() && from == self.types.as_int(to),
                Op::SpaceCast => from.is_pointer() && to.is_pointer() && from != to,
                _ => from.is_float() && to.is_int(),
            }
    }

    fn builds(&self, ty: Type, args: &[Value]) -> bool {
        let mut types = args.iter().map(|&arg| self.f[arg].ty);
        if !ty.is_aggregate() {
            let piece = types.next().unwrap_or(Type::VOID);
            return piece_count(ty, piece) == Some(args.len() as u32) && types.all(|other| other == piece);
        }
        args.len() as u64 == self.types.member_count(ty)
            && (0..).zip(types).all(|(index, member)| self.types.member(ty, index) == Some(member))
    }

    fn check_access(&self, access: Access, address: Type, ty: Type) -> Result<(), Rule> {
        need(address.is_address(), "the address must be a pointer")?;
        need(self.types.is_sized(ty), "the type has no size")?;
        let whole_bytes = || !ty.is_aggregate() && self.types.bits(ty) >= 8 && self.types.bits(ty).is_power_of_two();
        need(access.ordering == Ordering::NotAtomic || whole_bytes(), "an atomic's size must be a power of two bytes")
    }

    fn matches(&self, signature: &Signature, args: &[Value], result: Type) -> bool {
        let count = signature.params.len();
        (args.len() == count || signature.variadic && args.len() > count)
            && signature.result.ty == result
            && signature.params.iter().zip(args).all(|(param, &arg)| param.ty == self.f[arg].ty)
    }

    fn check_switch(&self, args: &[Value], succs: usize) -> Result<(), Rule> {
        let ty = args.first().map_or(Type::VOID, |&selector| self.f[selector].ty);
        need(is_scalar_int(ty) && args.len() == succs, "it takes an integer")?;
        let mut cases = args[1..].to_vec();
        let is_case = |&case: &Value| self.f[case].ty == ty && matches!(self.f[case].op, Op::Const(_) | Op::Build);
        need(cases.iter().all(is_case), "each case must be a constant of the selector's type")?;
        cases.sort_unstable();
        need(cases.windows(2).all(|pair| pair[0] != pair[1]), "two cases have the same value")
    }
}
