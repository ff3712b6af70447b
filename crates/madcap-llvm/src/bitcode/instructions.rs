//! Instructions. Operands are made in the order in which the text spells them.

use madcap_ir::*;
use smallvec::SmallVec;

use super::constants::{binary_op, cast_op, compare_op};
use super::function::{BodyReader, Reference};
use super::stream::{Operands, signed};
use crate::Result;
use crate::attributes::numbered_convention;
use crate::body::{aligned, allowed_flags, scope_named};
use crate::call::{Call, Callee};

mod code {
    pub const BINARY: u64 = 2;
    pub const CAST: u64 = 3;
    pub const EXTRACT_LANE: u64 = 6;
    pub const INSERT_LANE: u64 = 7;
    pub const SHUFFLE: u64 = 8;
    pub const RETURN: u64 = 10;
    pub const BRANCH: u64 = 11;
    pub const SWITCH: u64 = 12;
    pub const INVOKE: u64 = 13;
    pub const UNREACHABLE: u64 = 15;
    pub const PHI: u64 = 16;
    pub const ALLOCA: u64 = 19;
    pub const LOAD: u64 = 20;
    pub const VA_ARG: u64 = 23;
    pub const EXTRACT_MEMBER: u64 = 26;
    pub const INSERT_MEMBER: u64 = 27;
    pub const COMPARE: u64 = 28;
    pub const SELECT: u64 = 29;
    pub const INDIRECT_BRANCH: u64 = 31;
    pub const CALL: u64 = 34;
    pub const FENCE: u64 = 36;
    pub const OLD_ATOMIC: u64 = 38;
    pub const RESUME: u64 = 39;
    pub const ATOMIC_LOAD: u64 = 41;
    pub const ELEMENT: u64 = 43;
    pub const STORE: u64 = 44;
    pub const ATOMIC_STORE: u64 = 45;
    pub const COMPARE_SWAP: u64 = 46;
    pub const LANDING_PAD: u64 = 47;
    pub const CLEANUP_RETURN: u64 = 48;
    pub const CATCH_SWITCH: u64 = 52;
    pub const NEGATE: u64 = 56;
    pub const CALL_BRANCH: u64 = 57;
    pub const FREEZE: u64 = 58;
    pub const ATOMIC: u64 = 59;
}

/// The flags whose bits are set, the lowest first.
fn flags_from(bits: u64, meanings: &[Flags]) -> Flags {
    meanings.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 != 0).map(|(_, &flag)| flag).collect()
}

fn fast_math(bits: Option<u64>) -> Flags {
    use Flags as F;
    bits.map_or(F::empty(), |bits| {
        flags_from(bits, &[F::FAST, F::NNAN, F::NINF, F::NSZ, F::ARCP, F::CONTRACT, F::AFN, F::REASSOC])
    })
}

/// What the bits mean depends on the operation.
fn flags_of(op: Op, bits: Option<u64>) -> Flags {
    match (allowed_flags(op), bits) {
        (_, None) => Flags::empty(),
        (Flags::FAST, _) => fast_math(bits),
        (Flags::NO_WRAP, Some(bits)) => flags_from(bits, &[Flags::NUW, Flags::NSW]),
        (allowed, Some(bits)) => flags_from(bits, &[allowed - Flags::FAST]),
    }
}

fn atomic_op(code: u64) -> Option<AtomicOp> {
    use AtomicOp::*;
    const OPERATIONS: [AtomicOp; 21] = [
        Exchange, Add, Sub, And, Nand, Or, Xor, SMax, SMin, UMax, UMin, FAdd, FSub, FMax, FMin, IncWrap, DecWrap,
        SubCond, SubSat, FMaximum, FMinimum,
    ];
    OPERATIONS.get(code as usize).copied()
}

impl BodyReader<'_, '_> {
    #[inline]
    pub(super) fn operation(&mut self, code: u64, mut operands: Operands<'_>) -> Result<Value> {
        let r = &mut operands;
        Ok(match code {
            code::BINARY | code::COMPARE => {
                let left = self.typed_value(r)?;
                let ty = self.body.ty(left);
                let (args, kind) = ([left, self.value_of_type(r, ty)?], r.take()?);
                let (op, ty) = match code {
                    code::BINARY => (self.known(binary_op(kind, ty), "operation", kind)?, ty),
                    _ => (self.known(compare_op(kind), "condition", kind)?, ty.with_lane(Type::I1)),
                };
                let flags = if let Op::FCmp(_) = op { fast_math(r.optional()) } else { flags_of(op, r.optional()) };
                self.body.flagged(op, ty, flags, &args)
            }
            code::CAST => {
                let (value, [to, kind]) = (self.typed_value(r)?, r.array()?);
                let (to, op) = (self.value_type(to)?, self.known(cast_op(kind), "conversion", kind)?);
                self.body.cast(&self.reader.module, op, flags_of(op, r.optional()), value, to)
            }
            code::NEGATE | code::FREEZE => {
                let (value, [_, bits]) = (self.typed_value(r)?, r.padded());
                let op = if code == code::NEGATE { Op::FNeg } else { Op::Freeze };
                self.body.flagged(op, self.body.ty(value), flags_of(op, Some(bits)), &[value])
            }
            code::SELECT => {
                let (if_true, if_false, condition) = (self.reference(r)?, self.absolute(r.take()?), self.reference(r)?);
                let (condition, if_true) = (self.value(condition)?, self.value(if_true)?);
                let ty = self.body.ty(if_true);
                let if_false = self.value(Reference { number: if_false, ty: Some(ty) })?;
                self.body.flagged(Op::Select, ty, fast_math(r.optional()), &[condition, if_true, if_false])
            }
            code::ELEMENT => {
                let [bits, source] = r.array()?;
                let (source, base, mut indices) = (self.ty(source)?, self.typed_value(r)?, SmallVec::<[_; 4]>::new());
                while !r.rest.is_empty() {
                    indices.push(self.typed_value(r)?);
                }
                let flags = flags_from(bits, &[Flags::NSW, Flags::NSW, Flags::NUW]);
                self.body.element(&self.reader.module, source, flags, base, &indices)?
            }
            code::EXTRACT_MEMBER => {
                let aggregate = self.typed_value(r)?;
                self.body.extract_value(&self.reader.module, aggregate, &path(r)?)?
            }
            code::INSERT_MEMBER => {
                let (aggregate, member) = (self.typed_value(r)?, self.typed_value(r)?);
                self.body.insert_value(&self.reader.module, aggregate, member, &path(r)?)?
            }
            code::EXTRACT_LANE => {
                let (vector, index) = (self.typed_value(r)?, self.typed_value(r)?);
                self.body.extract_element(vector, index)
            }
            code::INSERT_LANE => {
                let vector = self.typed_value(r)?;
                let (lane, index) = (self.value_of_type(r, self.body.ty(vector).lane())?, self.typed_value(r)?);
                self.body.insert_element(vector, lane, index)
            }
            code::SHUFFLE => {
                let left = self.typed_value(r)?;
                let (right, mask) = (self.value_of_type(r, self.body.ty(left))?, self.absolute(r.take()?));
                let mask = self.constant(mask)?;
                self.body.shuffle([left, right], &mask)?
            }
            code::PHI => self.phi(r)?,
            code::CALL => {
                let [attributes, marks] = r.array()?;
                let flags = fast_math(if marks >> 17 & 1 != 0 { r.optional() } else { None });
                self.call(attributes, marks >> 1, flags, r)?
            }
            code::INVOKE => {
                let [attributes, convention, normal, unwind] = r.array()?;
                let result = self.call(attributes, convention, Flags::empty(), r)?;
                let (normal, unwind) = (self.block(normal)?, self.block(unwind)?);
                self.body.end_invoke(normal, unwind);
                result
            }
            code::LANDING_PAD => {
                let ty = self.value_type(r.take()?)?;
                self.body.f.undef(ty)
            }
            code::VA_ARG => {
                let list_type = self.value_type(r.take()?)?;
                let (list, ty) = (self.value_of_type(r, list_type)?, self.value_type(r.take()?)?);
                self.body.emit(Op::VaArg, ty, &[list])
            }
            code::RETURN | code::BRANCH | code::SWITCH | code::UNREACHABLE | code::RESUME => {
                self.terminator(code, r).map(|()| Value::NONE)?
            }
            code::INDIRECT_BRANCH => return Err(self.fault("GPUs have no 'indirectbr'")),
            code::CALL_BRANCH => return Err(self.fault("GPUs have no 'callbr'")),
            code::CLEANUP_RETURN..=code::CATCH_SWITCH => {
                return Err(self.fault("GPUs have no Windows exception handling"));
            }
            _ => self.memory_operation(code, r)?,
        })
    }

    /// A number that means nothing may come from a newer LLVM as well as from damage.
    fn known<T>(&self, meaning: Option<T>, what: &str, number: u64) -> Result<T> {
        meaning.ok_or_else(|| self.fault(format!("the bitcode has an unknown {what}, number {number}")))
    }

    fn terminator(&mut self, code: u64, r: &mut Operands<'_>) -> Result<()> {
        let (mut args, mut succs) = (SmallVec::<[Value; 2]>::new(), SmallVec::<[Block; 2]>::new());
        let op = match (code, r.rest) {
            (code::RETURN, []) => Op::Return,
            (code::RETURN, _) => {
                args.push(self.typed_value(r)?);
                Op::Return
            }
            (code::BRANCH, &[target]) => {
                succs.push(self.block(target)?);
                Op::Jump
            }
            (code::BRANCH, _) => {
                let [if_true, if_false] = r.array()?;
                args.push(self.value_of_type(r, Type::I1)?);
                succs.extend([self.block(if_true)?, self.block(if_false)?]);
                Op::Branch
            }
            (code::SWITCH, _) => {
                let ty = self.value_type(r.take()?)?;
                args.push(self.value_of_type(r, ty)?);
                succs.push(self.block(r.take()?)?);
                while let Some(number) = r.optional() {
                    args.push(self.value(Reference { number, ty: None })?);
                    succs.push(self.block(r.take()?)?);
                }
                Op::Switch
            }
            _ => Op::Unreachable,
        };
        self.body.terminate(op, &args, &succs);
        Ok(())
    }

    fn phi(&mut self, r: &mut Operands<'_>) -> Result<Value> {
        let (ty, mut incoming) = (self.value_type(r.take()?)?, SmallVec::<[_; 4]>::new());
        let (pairs, flags) = r.rest.as_chunks();
        for &[relative, block] in pairs {
            let number = self.absolute(signed(relative));
            let known = self.known_value(Reference { number, ty: Some(ty) })?;
            let value = known.map_or_else(|| self.constant_value(number, true), Ok)?;
            incoming.push((self.block(block)?, value));
        }
        Ok(self.body.phi(ty, fast_math(flags.first().copied()), &incoming))
    }

    fn call(&mut self, attributes: u64, convention: u64, flags: Flags, r: &mut Operands<'_>) -> Result<Value> {
        let ty = self.function_type(r.take()?)?;
        let (mut result, callee) = (Param::of(self.ty(ty.result)?), self.callee(r)?);
        let (mut args, mut params) = (SmallVec::<[Value; 16]>::new(), SmallVec::<[Param; 16]>::new());
        for &param in ty.params {
            let param_type = self.value_type(param)?;
            params.push(Param::of(param_type));
            args.push(match self.is_metadata(param) {
                true => self.metadata_argument(self.absolute(r.take()?))?,
                false => self.value_of_type(r, param_type)?,
            });
        }
        if !args.iter().zip(&params).all(|(&arg, param)| self.body.ty(arg) == param.ty) {
            return Err(r.damaged("the arguments of a call do not suit its type"));
        }
        while !r.rest.is_empty() {
            let arg = self.typed_value(r)?;
            params.push(Param::of(self.body.ty(arg)));
            args.push(arg);
        }
        let traits =
            self.apply_attributes(attributes, &ty, &mut result, &mut params)?.map(|attributes| attributes.traits);
        let call = Call {
            convention: numbered_convention(convention & 0x3FF),
            flags,
            traits: traits.unwrap_or_default(),
            result,
            args: &args,
            params: &params,
            fixed: ty.params.len(),
            variadic: ty.variadic,
        };
        self.body.call(&mut self.reader.module, &mut self.reader.callees, callee, call)
    }

    fn callee(&mut self, r: &mut Operands<'_>) -> Result<Callee> {
        let reference = self.reference(r)?;
        match self.index.globals.get(reference.number as usize) {
            Some(global) if self.index.name(global).starts_with(b"llvm.") => {
                self.symbol(reference.number).map(Callee::Intrinsic)
            }
            _ => self.assembly(reference.number)?.map_or_else(|| self.value(reference).map(Callee::Value), Ok),
        }
    }

    fn metadata_argument(&mut self, number: u64) -> Result<Value> {
        let operand = self.metadata_operand(number)?;
        Ok(self.reader.metadata.argument(&mut self.reader.module, &mut self.body.f, operand))
    }

    fn memory_operation(&mut self, code: u64, r: &mut Operands<'_>) -> Result<Value> {
        Ok(match code {
            code::LOAD | code::ATOMIC_LOAD => {
                let (address, [ty, align, volatile]) = (self.typed_value(r)?, r.array()?);
                let (ty, atomic) = (self.value_type(ty)?, (code == code::ATOMIC_LOAD).then(|| r.array()).transpose()?);
                let access = self.access(ty, align, volatile, atomic)?;
                self.body.emit(Op::Load(access), ty, &[address])
            }
            code::STORE | code::ATOMIC_STORE => {
                let (address, value, [align, volatile]) = (self.reference(r)?, self.typed_value(r)?, r.array()?);
                let (address, atomic) =
                    (self.value(address)?, (code == code::ATOMIC_STORE).then(|| r.array()).transpose()?);
                let access = self.access(self.body.ty(value), align, volatile, atomic)?;
                self.body.emit(Op::Store(access), Type::VOID, &[address, value])
            }
            code::ATOMIC | code::OLD_ATOMIC => {
                let address = self.typed_value(r)?;
                let operand = match code {
                    code::ATOMIC => self.typed_value(r)?,
                    _ => {
                        let number = self.absolute(r.take()?);
                        self.has_guessed |= number >= self.next_number();
                        self.value(Reference { number, ty: Some(self.atomic_guess) })?
                    }
                };
                let ([kind, volatile, ordering, scope], [align], ty) = (r.array()?, r.padded(), self.body.ty(operand));
                let operation = self.known(atomic_op(kind), "atomic operation", kind)?;
                let access = self.access(ty, align, volatile, Some([ordering, scope]))?;
                self.body.emit(Op::Atomic(operation, access), ty, &[address, operand])
            }
            code::COMPARE_SWAP => {
                let (address, expected) = (self.typed_value(r)?, self.typed_value(r)?);
                let ty = self.body.ty(expected);
                let (new, [volatile, success, scope, failure]) = (self.value_of_type(r, ty)?, r.array()?);
                let mut access = self.access(ty, r.padded::<2>()[1], volatile, Some([success, scope]))?;
                access.ordering = self.body.ordering_of_both(access.ordering, self.ordering(failure)?)?;
                self.body.compare_swap(&mut self.reader.module, access, [address, expected, new])
            }
            code::FENCE => {
                let [ordering, scope] = r.array()?;
                let op = Op::Fence(self.ordering(ordering)?, self.scope(scope)?);
                self.body.emit(op, Type::VOID, &[])
            }
            code::ALLOCA => {
                let [ty, _, count, packed] = r.array()?;
                let (ty, space) = (self.value_type(ty)?, self.space(r.optional().unwrap_or(self.index.stack_space))?);
                let count = self.value(Reference { number: count, ty: None })?;
                let align = self.alignment(packed & 31 | (packed >> 8 & 7) << 5)?;
                let align = align.unwrap_or(Align::of(self.module.types.align(ty)));
                self.body.alloca(&self.reader.module, ty, count, align, space)?
            }
            _ => self.known(None, "instruction", code)?,
        })
    }

    /// `atomic` is an ordering and a scope.
    fn access(&self, ty: Type, align: u64, volatile: u64, atomic: Option<[u64; 2]>) -> Result<Access> {
        let mut access = Access::default();
        access.hints.set(Hints::VOLATILE, volatile != 0);
        if let Some([ordering, scope]) = atomic {
            (access.ordering, access.scope) = (self.ordering(ordering)?, self.scope(scope)?);
        }
        Ok(aligned(access, self.alignment(align)?, ty, &self.module.types))
    }

    fn ordering(&self, number: u64) -> Result<Ordering> {
        use Ordering::*;
        let known = [Relaxed, Relaxed, Acquire, Release, AcqRel, SeqCst].get((number as usize).wrapping_sub(1));
        self.known(known.copied(), "ordering", number)
    }

    fn scope(&self, number: u64) -> Result<Scope> {
        scope_named(self.known(self.index.scopes.get(number as usize), "scope", number)?, self.offset)
    }
}

fn path(r: &Operands<'_>) -> Result<SmallVec<[u32; 4]>> {
    let path: Option<SmallVec<_>> = r.rest.iter().map(|&index| index.try_into().ok()).collect();
    path.filter(|path| !path.is_empty()).ok_or_else(|| r.damaged("the path to a member is malformed"))
}
