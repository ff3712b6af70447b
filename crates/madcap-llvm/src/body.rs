//! Builds a function from LLVM's instructions, lowering those that madcap's IR does not have.
//!
//! Nothing is folded here: the verifier has yet to see the code.

use madcap_ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Result;
use crate::constant::{Constant, ElementPath, Expression, Form, Step};

#[inline]
pub fn allowed_flags(op: Op) -> Flags {
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc => Flags::NO_WRAP,
        Op::UDiv | Op::SDiv | Op::LShr | Op::AShr => Flags::EXACT,
        Op::Or => Flags::DISJOINT,
        Op::ZExt => Flags::NNEG,
        Op::UiToFp => Flags::NNEG | Flags::FAST,
        Op::FpTrunc | Op::FpExt | Op::SiToFp => Flags::FAST,
        _ if matches!(op.shape(), Shape::Float(_)) => Flags::FAST,
        _ => Flags::empty(),
    }
}

pub fn scope_named(name: &[u8], offset: u32) -> Result<Scope> {
    // AMD's `one-as` asks for less than the plain scope does, so that serves for it.
    Ok(match name.strip_suffix(b"-one-as").unwrap_or(name) {
        b"singlethread" => Scope::Thread,
        b"wavefront" | b"subgroup" => Scope::Wave,
        b"block" | b"workgroup" => Scope::Block,
        b"cluster" => Scope::Cluster,
        b"device" | b"agent" => Scope::Device,
        b"" | b"one-as" | b"system" => Scope::System,
        _ => return Err(Fault::new(offset, format!("unknown synchronisation scope '{}'", name.escape_ascii()))),
    })
}

/// An access with its stated alignment, or else the one that its type implies.
pub fn aligned(access: Access, stated: Option<Align>, ty: Type, types: &Types) -> Access {
    let implied = || if access.ordering == Ordering::NotAtomic { types.align(ty) } else { types.store_size(ty) };
    Access { align: stated.unwrap_or_else(|| Align::of(implied())), ..access }
}

pub struct Body {
    pub f: Function,
    pub block: Block,
    pub origin: Origin,
    /// The instructions of the current block.
    insts: Vec<Value>,
    /// Constants that phis use are computed at the start of the entry block.
    prologue: Vec<Value>,
    /// Each phi with its block and its stretch of `incoming`.
    phis: Vec<(Value, Block, std::ops::Range<usize>)>,
    incoming: Vec<(Block, Value)>,
    /// Each value that was used before its definition, and that definition.
    forwards: Vec<(Value, Value)>,
    /// The input's block for each that an intrinsic's expansion added.
    added_blocks: FxHashMap<Block, Block>,
    /// The last of those for each of the input's blocks that has any.
    last_parts: FxHashMap<Block, Block>,
}

impl Body {
    pub fn new(module: &Module, symbol: Symbol, origin: Origin, expected_values: usize) -> Self {
        let mut f = Function::new(symbol, origin, expected_values);
        let params = module.prototype(symbol).map_or(&[][..], |prototype| &prototype.signature.params);
        f.params = params.iter().zip(0..).map(|(param, index)| f.leaf(Op::Param(index), param.ty)).collect();
        let block = f.add_block();
        let (insts, prologue, phis, incoming, forwards, added_blocks, last_parts) = Default::default();
        Self { f, block, origin, insts, prologue, phis, incoming, forwards, added_blocks, last_parts }
    }

    #[cold]
    pub fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::new(self.origin.offset, message)
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.f[value].ty
    }

    #[inline]
    pub fn flagged(&mut self, op: Op, ty: Type, flags: Flags, args: &[Value]) -> Value {
        let value = self.f.create(op, ty, flags, args, self.origin);
        self.insts.push(value);
        value
    }

    #[inline]
    pub fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.flagged(op, ty, Flags::empty(), args)
    }

    /// Ends the current block.
    pub fn terminate(&mut self, op: Op, args: &[Value], succs: &[Block]) {
        self.emit(op, Type::VOID, args);
        let data = &mut self.f[self.block];
        (data.insts, data.succs) = (self.insts.clone(), succs.into());
        self.insts.clear();
    }

    /// Ends the current block in the middle of one of the input's, which goes on in a new block.
    pub fn go_on_in(&mut self, next: Block, op: Op, args: &[Value], succs: &[Block]) {
        let whole = self.input_block();
        self.terminate(op, args, succs);
        self.added_blocks.insert(next, whole);
        self.last_parts.insert(whole, next);
        self.block = next;
    }

    fn input_block(&self) -> Block {
        self.added_blocks.get(&self.block).copied().unwrap_or(self.block)
    }

    /// A phi in a block that [`Self::go_on_in`] started.
    pub fn inner_phi(&mut self, incoming: &[(Block, Value)]) -> Value {
        self.phi(self.ty(incoming[0].1), Flags::empty(), incoming)
    }

    /// A stand-in for a value that is not defined yet, to be given to [`Self::resolve`].
    pub fn placeholder(&mut self, ty: Type) -> Value {
        self.f.create(Op::Undef, ty, Flags::empty(), &[], self.origin)
    }

    pub fn resolve(&mut self, placeholder: Value, definition: Value) {
        self.forwards.push((placeholder, definition));
    }

    /// A new name for a value. Being an instruction, it is subject to the verifier's dominance check.
    pub fn copy(&mut self, value: Value) -> Value {
        self.emit(Op::Bitcast, self.ty(value), &[value])
    }

    pub fn phi(&mut self, ty: Type, flags: Flags, incoming: &[(Block, Value)]) -> Value {
        let phi = self.flagged(Op::Phi, ty, flags, &[]);
        self.phis.push((phi, self.block, self.incoming.len()..self.incoming.len() + incoming.len()));
        self.incoming.extend_from_slice(incoming);
        phi
    }

    pub fn phi_constant(&mut self, module: &Module, constant: &Constant) -> Result<Value> {
        let start = self.insts.len();
        let value = self.constant(module, constant)?;
        self.prologue.extend(self.insts.drain(start..));
        Ok(value)
    }

    pub fn constant(&mut self, module: &Module, constant: &Constant) -> Result<Value> {
        let ty = constant.ty;
        let mut all = |constants: &[Constant]| -> Result<SmallVec<[Value; 8]>> {
            constants.iter().map(|constant| self.constant(module, constant)).collect()
        };
        Ok(match &constant.form {
            Form::Bits(bits) => self.f.leaf(Op::constant(*bits), ty),
            Form::Undef => self.f.undef(ty),
            &Form::Symbol(symbol) => {
                constant.check_symbol_type(module, symbol)?;
                self.f.leaf(Op::Symbol(symbol), ty)
            }
            Form::Limbs(limbs) => {
                let limbs: Vec<_> = limbs.iter().map(|&limb| self.f.constant(Type::I64, limb)).collect();
                let int = self.emit(Op::Build, Type::int(ty.width()), &limbs);
                if ty.is_int() { int } else { self.emit(Op::Bitcast, ty, &[int]) }
            }
            Form::Bytes(bytes) => {
                let bytes: Vec<_> = bytes.iter().map(|&byte| self.f.constant(Type::I8, byte.into())).collect();
                self.emit(Op::Build, ty, &bytes)
            }
            Form::Members(members) => {
                let members = all(members)?;
                self.emit(Op::Build, ty, &members)
            }
            Form::Splat(lane) => {
                let lane = self.constant(module, lane)?;
                self.splat(lane, ty)
            }
            Form::Expression(Expression::Shuffle, operands) => {
                let args = all(&operands[..2])?;
                self.shuffle([args[0], args[1]], &operands[2])?
            }
            Form::Expression(expression, operands) => {
                let args = all(operands)?;
                let value = match *expression {
                    Expression::Cast(op) => self.cast(module, op, Flags::empty(), args[0], ty),
                    Expression::Element(source) => self.element(module, source, Flags::empty(), args[0], &args[1..])?,
                    Expression::Plain(op) => self.emit(op, ty, &args),
                    Expression::Shuffle => Value::NONE,
                };
                if self.ty(value) != ty {
                    return Err(Fault::new(constant.offset, "the constant expression has another type"));
                }
                value
            }
        })
    }

    /// Gives a scalar the shape of `like`.
    pub fn splat(&mut self, value: Value, like: Type) -> Value {
        let Inst { op, ty, .. } = self.f[value];
        match op {
            _ if ty.is_vector() || !like.is_vector() => value,
            Op::Const(_) => self.f.leaf(op, like.with_lane(ty)),
            _ => self.emit(Op::Build, like.with_lane(ty), &vec![value; like.lanes() as usize]),
        }
    }

    pub fn resize(&mut self, value: Value, to: Type, extend: Op) -> Value {
        match self.ty(value).width().cmp(&to.width()) {
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Less => self.emit(extend, to, &[value]),
            std::cmp::Ordering::Greater => self.emit(Op::Trunc, to, &[value]),
        }
    }

    pub fn cast(&mut self, module: &Module, op: Op, flags: Flags, value: Value, to: Type) -> Value {
        let from = self.ty(value);
        match op {
            Op::PtrToInt if from.is_pointer() && to.is_int() && from.with_lane(to.lane()) == to => {
                let int = self.emit(op, module.types.as_int(from), &[value]);
                self.resize(int, to, Op::ZExt)
            }
            Op::IntToPtr if from.is_int() && to.is_pointer() && from.with_lane(to.lane()) == to => {
                let int = self.resize(value, module.types.as_int(to), Op::ZExt);
                self.emit(op, to, &[int])
            }
            _ => self.flagged(op, to, flags, &[value]),
        }
    }

    /// `getelementptr`. Its constant part is added last, where it can become an access's offset.
    pub fn element(
        &mut self,
        module: &Module,
        source: Type,
        flags: Flags,
        base: Value,
        indices: &[Value],
    ) -> Result<Value> {
        let mut ty = self.ty(base);
        if !ty.is_pointer() {
            return Err(self.fault("the base of a 'getelementptr' must be a pointer"));
        }
        for &index in indices {
            let index = self.ty(index);
            if !index.is_int() || index.is_vector() && ty.is_vector() && index.lanes() != ty.lanes() {
                return Err(self.fault("the indices of a 'getelementptr' must be integers of one shape"));
            }
            ty = index.with_lane(ty.lane()).max(ty);
        }
        let offset_type = module.types.offset_type(ty);
        let mut address = self.splat(base, ty);
        let (mut path, mut fixed) = (ElementPath::new(source), 0i64);
        for &index in indices {
            let known = self.f.const_bits(index).map(|bits| self.ty(index).signed(bits));
            match path.step(module, known).map_err(|message| self.fault(message))? {
                Step::Fixed(bytes) => fixed = fixed.wrapping_add(bytes),
                Step::Scaled(stride) => {
                    let index = self.splat(index, ty);
                    let index = self.resize(index, offset_type, Op::SExt);
                    let bytes = self.scale(index, stride, flags);
                    address = self.emit(Op::PtrAdd, ty, &[address, bytes]);
                }
            }
        }
        if fixed != 0 || address == base {
            let bytes = self.f.constant(offset_type, fixed as u64);
            address = self.emit(Op::PtrAdd, ty, &[address, bytes]);
        }
        Ok(address)
    }

    fn scale(&mut self, index: Value, stride: u64, flags: Flags) -> Value {
        let ty = self.ty(index);
        let (op, by) = match stride & ty.mask() {
            1 => return index,
            stride if stride.is_power_of_two() && stride != ty.sign_bit() => (Op::Shl, stride.ilog2().into()),
            stride => (Op::Mul, stride),
        };
        let by = self.f.constant(ty, by);
        self.flagged(op, ty, flags, &[index, by])
    }

    pub fn alloca(&mut self, module: &Module, element: Type, count: Value, align: Align, space: u32) -> Result<Value> {
        let (ty, count_type) = (Type::pointer(space), self.ty(count));
        if !module.types.is_sized(element) || !count_type.is_int() || count_type.is_vector() {
            return Err(self.fault("'alloca' needs a type that has a size, and an integer count"));
        }
        let stride = module.types.size(element);
        if let (Block::ENTRY, Some(count)) = (self.input_block(), self.f.const_bits(count)) {
            let size = stride.checked_mul(count).filter(|&size| size <= Access::MAX_FOLDED as u64);
            let size = size.ok_or_else(|| self.fault("this stack slot is larger than the limit of 1 GiB"))?;
            let slot = self.emit(Op::Alloca(size as u32, align), ty, &[]);
            if self.block != Block::ENTRY {
                self.prologue.extend(self.insts.pop());
            }
            return Ok(slot);
        }
        let count = self.resize(count, module.types.offset_type(ty), Op::ZExt);
        let size = self.scale(count, stride, Flags::empty());
        Ok(self.emit(Op::DynamicAlloca(align), ty, &[size]))
    }

    fn member_type(&self, module: &Module, aggregate: Value, index: u32) -> Result<Type> {
        let ty = self.ty(aggregate);
        let member = module.types.member(ty, index.into()).filter(|_| ty.is_aggregate());
        member.ok_or_else(|| self.fault(format!("'{}' has no member {index}", module.types.name(ty))))
    }

    pub fn extract_value(&mut self, module: &Module, aggregate: Value, path: &[u32]) -> Result<Value> {
        path.iter().try_fold(aggregate, |outer, &index| {
            let ty = self.member_type(module, outer, index)?;
            Ok(self.emit(Op::Extract(index), ty, &[outer]))
        })
    }

    pub fn insert_value(&mut self, module: &Module, aggregate: Value, member: Value, path: &[u32]) -> Result<Value> {
        let mut outers: SmallVec<[Value; 4]> = SmallVec::new();
        let mut outer = aggregate;
        for (depth, &index) in path.iter().enumerate() {
            let ty = self.member_type(module, outer, index)?;
            outers.push(outer);
            if depth + 1 < path.len() {
                outer = self.emit(Op::Extract(index), ty, &[outer]);
            }
        }
        let steps = outers.iter().zip(path).rev();
        Ok(steps.fold(member, |inner, (&outer, &index)| self.emit(Op::Insert(index), self.ty(outer), &[outer, inner])))
    }

    /// The lane that a constant index names, if it exists.
    fn fixed_lane(&self, vector: Value, index: Value) -> Option<u32> {
        let (ty, index_type) = (self.ty(vector), self.ty(index));
        let lane = self.f.const_bits(index).filter(|_| ty.is_vector() && index_type.is_small_int())?;
        (lane < ty.lanes().into()).then_some(lane as u32)
    }

    pub fn extract_element(&mut self, vector: Value, index: Value) -> Value {
        let ty = self.ty(vector).lane();
        match self.fixed_lane(vector, index) {
            Some(lane) => self.emit(Op::Extract(lane), ty, &[vector]),
            None => self.emit(Op::ExtractAt, ty, &[vector, index]),
        }
    }

    pub fn insert_element(&mut self, vector: Value, value: Value, index: Value) -> Value {
        match self.fixed_lane(vector, index) {
            Some(lane) => self.emit(Op::Insert(lane), self.ty(vector), &[vector, value]),
            None => self.emit(Op::InsertAt, self.ty(vector), &[vector, value, index]),
        }
    }

    pub fn shuffle(&mut self, args: [Value; 2], mask: &Constant) -> Result<Value> {
        let (mask, ty) = (mask.shuffle_mask()?, self.ty(args[0]));
        let op = self.f.shuffle(&mask);
        Ok(self.emit(op, if ty.is_vector() { ty.vector(mask.len() as u32) } else { ty }, &args))
    }

    /// One ordering serves for a `cmpxchg` that succeeds and for one that fails, so it is the stronger of the two.
    pub fn ordering_of_both(&self, success: Ordering, failure: Ordering) -> Result<Ordering> {
        match (success, failure) {
            (_, Ordering::Release | Ordering::AcqRel) => Err(self.fault("a failed 'cmpxchg' cannot release")),
            (Ordering::Release, Ordering::Acquire) => Ok(Ordering::AcqRel),
            (Ordering::Relaxed, _) | (_, Ordering::SeqCst) => Ok(failure),
            _ => Ok(success),
        }
    }

    pub fn compare_swap(&mut self, module: &mut Module, access: Access, args: [Value; 3]) -> Value {
        let old = self.emit(Op::CompareSwap(access), self.ty(args[1]), &args);
        let swapped = self.emit(Op::ICmp(IntCond::Eq), Type::I1, &[old, args[1]]);
        self.pair(module, old, swapped)
    }

    /// Nothing unwinds on a GPU, so the edge to the landing pad is never taken.
    pub fn end_invoke(&mut self, normal: Block, unwind: Block) {
        let always = self.f.constant(Type::I1, 1);
        self.terminate(Op::Branch, &[always], &[normal, unwind]);
    }

    /// The `{ value, flag }` that `cmpxchg` and the overflow intrinsics give.
    pub fn pair(&mut self, module: &mut Module, value: Value, flag: Value) -> Value {
        let fields = [self.ty(value), self.ty(flag)].into();
        let ty = module.types.literal(Members::Struct { fields, packed: false });
        self.emit(Op::Build, ty, &[value, flag])
    }

    /// Works out predecessors, orders phi operands to match, replaces placeholders, and verifies the result.
    pub fn finish(mut self, module: &Module) -> Result<Function> {
        for block in self.f.blocks.keys() {
            for index in 0..self.f[block].succs.len() {
                let succ = self.f[block].succs[index];
                if self.f[succ].preds.last() != Some(&block) {
                    self.f[succ].preds.push(block);
                }
            }
        }
        self.order_phi_operands()?;
        self.f[Block::ENTRY].insts.splice(0..0, self.prologue);
        if !self.forwards.is_empty() {
            let mut actual: Vec<_> = self.f.values().collect();
            for (placeholder, definition) in self.forwards {
                actual[placeholder.index()] = definition;
            }
            for value in self.f.values() {
                self.f.args_mut(value).iter_mut().for_each(|arg| *arg = actual[arg.index()]);
            }
        }
        verify(module, &self.f)?;
        Ok(self.f)
    }

    fn order_phi_operands(&mut self) -> Result<()> {
        let mut position = vec![0; self.f.blocks.len()];
        let mut args = Vec::new();
        for (phi, block, range) in std::mem::take(&mut self.phis) {
            let fault = |message| Err(Fault::new(self.f.origin_of(phi).offset, message));
            let preds = &self.f[block].preds;
            preds.iter().enumerate().for_each(|(index, pred)| position[pred.index()] = index);
            args.clear();
            args.resize(preds.len(), Value::NONE);
            let is_inner = self.added_blocks.contains_key(&block);
            for &(from, value) in &self.incoming[range] {
                let from = self.last_parts.get(&from).copied().filter(|_| !is_inner).unwrap_or(from);
                if preds.get(position[from.index()]) != Some(&from) {
                    return fault("this phi names a block that does not branch here");
                }
                let earlier = std::mem::replace(&mut args[position[from.index()]], value);
                if earlier != Value::NONE && earlier != value && self.prologue.binary_search(&value).is_err() {
                    return fault("this phi has two values for one predecessor");
                }
            }
            if args.contains(&Value::NONE) {
                return fault("this phi lacks a value for one of its predecessors");
            }
            self.f.set_args(phi, &args);
        }
        Ok(())
    }
}
