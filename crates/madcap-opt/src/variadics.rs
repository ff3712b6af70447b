//! Turns variadic functions into ordinary ones whose last parameter points at the extra arguments.
//!
//! A caller stores those in a buffer on its stack, and a `va_list` is a flat pointer to the next of them.

use madcap_ir::*;

use crate::FLAT;

const POINTER: Type = Type::pointer(FLAT);

/// With a `slot`, every argument has that alignment. Without, each has its own.
pub fn expand_variadics(module: &mut Module, functions: &mut [Function], slot: Option<Align>) -> Result<(), Fault> {
    let concerns = |inst: &Inst| match inst.op {
        Op::VaArg => true,
        Op::Call(call) => module.calls[call].variadic,
        Op::Intrinsic(symbol) => module.symbols[symbol].name.starts_with(b"llvm.va_"),
        _ => false,
    };
    for f in functions {
        let signature = module.prototype(f.symbol).map(|prototype| &prototype.signature);
        let list = signature.is_some_and(|signature| signature.variadic).then(|| {
            let param = f.leaf(Op::Param(f.params.len() as u32), POINTER);
            f.params.push(param);
            param
        });
        if f.placed().any(|value| concerns(&f[value])) {
            let mut expander =
                Expander { module, origin: f.origin, f, slot, list, insts: Vec::new(), buffers: Vec::new() };
            expander.function(concerns)?;
        }
    }
    let take_pointer = |signature: &mut Signature| {
        signature.params.extend(std::mem::take(&mut signature.variadic).then_some(Param::of(POINTER)));
    };
    module.calls.values_mut().for_each(take_pointer);
    for symbol in module.symbols.values_mut() {
        if let SymbolKind::Function(prototype @ Prototype { signature: Signature { variadic: true, .. }, .. }) =
            &mut symbol.kind
        {
            take_pointer(&mut prototype.signature);
            prototype.attributes.traits.remove(FunctionTraits::NO_READ);
        }
    }
    Ok(())
}

struct Expander<'a> {
    module: &'a Module,
    f: &'a mut Function,
    slot: Option<Align>,
    /// The function's own extra arguments.
    list: Option<Value>,
    origin: Origin,
    insts: Vec<Value>,
    buffers: Vec<Value>,
}

impl Expander<'_> {
    fn function(&mut self, concerns: impl Fn(&Inst) -> bool) -> Result<(), Fault> {
        for block in self.f.blocks.keys() {
            for value in std::mem::take(&mut self.f[block].insts) {
                self.origin = self.f.origin_of(value);
                if !concerns(&self.f[value]) || self.expand(value)? {
                    self.insts.push(value);
                }
            }
            self.f[block].insts = std::mem::take(&mut self.insts);
        }
        self.f[Block::ENTRY].insts.splice(0..0, self.buffers.drain(..));
        Ok(())
    }

    fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let value = self.f.create(op, ty, Flags::empty(), args, self.origin);
        self.insts.push(value);
        value
    }

    fn align(&self, ty: Type) -> Align {
        self.slot.unwrap_or(Align::of(self.module.types.align(ty)))
    }

    /// Says whether the instruction, which it may change, is to stay.
    fn expand(&mut self, value: Value) -> Result<bool, Fault> {
        let (types, Inst { op, ty, .. }, mut args) = (&self.module.types, self.f[value], self.f.args(value).to_vec());
        let list_access = Access::aligned(self.align(POINTER));
        match op {
            Op::Call(call) => {
                let extra = args.split_off(1 + self.module.calls[call].params.len());
                args.push(self.pack(&extra)?);
                // The callee now reads memory, whatever it did before.
                self.f[value].flags |= Flags::READS;
            }
            Op::Intrinsic(symbol) => {
                let name = self.module.symbols[symbol].display_name();
                let are_lists = args.iter().all(|&arg| self.f[arg].ty.is_address());
                let position =
                    match (name.split('.').nth(1).filter(|_| are_lists && ty == Type::VOID), &args[..], self.list) {
                        (Some("va_end"), ..) => return Ok(false),
                        (Some("va_start"), [_], Some(list)) => list,
                        (Some("va_copy"), &[_, from], _) => self.emit(Op::Load(list_access), POINTER, &[from]),
                        _ => {
                            return Err(Fault::new(
                                self.origin.offset,
                                format!("'{name}' does not suit this function or these arguments"),
                            ));
                        }
                    };
                self.emit(Op::Store(list_access), Type::VOID, &[args[0], position]);
                return Ok(false);
            }
            _ => {
                let (int, align) = (types.offset_type(POINTER), self.align(ty));
                let [zero, mask, size] = [0, align.bytes() - 1, types.size(ty)].map(|bits| self.f.constant(int, bits));
                let position = self.emit(Op::Load(list_access), POINTER, &args);
                let bits = self.emit(Op::PtrToInt, int, &[position]);
                let negated = self.emit(Op::Sub, int, &[zero, bits]);
                let padding = self.emit(Op::And, int, &[negated, mask]);
                let address = self.emit(Op::PtrAdd, POINTER, &[position, padding]);
                let next = self.emit(Op::PtrAdd, POINTER, &[address, size]);
                self.emit(Op::Store(list_access), Type::VOID, &[args[0], next]);
                (self.f[value].op, args[0]) = (Op::Load(Access::aligned(align)), address);
            }
        }
        self.f.set_args(value, &args);
        Ok(true)
    }

    /// Stores arguments in a new buffer, and gives its address.
    fn pack(&mut self, args: &[Value]) -> Result<Value, Fault> {
        if args.is_empty() {
            return Ok(self.f.constant(POINTER, 0));
        }
        let (types, mut size, mut align, mut offsets) = (&self.module.types, 0u64, Align::of(8), Vec::new());
        for ty in args.iter().map(|&arg| self.f[arg].ty) {
            let offset = size.next_multiple_of(self.align(ty).bytes());
            (size, align) = (offset + types.size(ty), align.max(self.align(ty)));
            offsets.push(offset);
            if !types.is_sized(ty) || size > Access::MAX_FOLDED as u64 {
                return Err(Fault::new(
                    self.origin.offset,
                    "these variadic arguments have no size, or are over the limit of 1 GiB",
                ));
            }
        }
        let stack = Type::pointer(types.layout.stack_space);
        let buffer = self.f.create(Op::Alloca(size as u32, align), stack, Flags::empty(), &[], self.origin);
        self.buffers.push(buffer);
        for (&arg, offset) in args.iter().zip(offsets) {
            self.emit(Op::Store(Access::aligned(align).advanced(offset)), Type::VOID, &[buffer, arg]);
        }
        Ok(self.emit(Op::SpaceCast, POINTER, &[buffer]))
    }
}
