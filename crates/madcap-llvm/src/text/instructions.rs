//! Instructions other than calls.

use smallvec::{SmallVec, smallvec};

use super::function::BodyParser;
use super::*;
use crate::body::{allowed_flags, scope_named};
use crate::metadata::Attachment;

#[inline]
pub fn binary_op(word: &[u8]) -> Option<Op> {
    Some(match word {
        b"add" => Op::Add,
        b"sub" => Op::Sub,
        b"mul" => Op::Mul,
        b"udiv" => Op::UDiv,
        b"sdiv" => Op::SDiv,
        b"urem" => Op::URem,
        b"srem" => Op::SRem,
        b"shl" => Op::Shl,
        b"lshr" => Op::LShr,
        b"ashr" => Op::AShr,
        b"and" => Op::And,
        b"or" => Op::Or,
        b"xor" => Op::Xor,
        b"fadd" => Op::FAdd,
        b"fsub" => Op::FSub,
        b"fmul" => Op::FMul,
        b"fdiv" => Op::FDiv,
        b"frem" => Op::FRem,
        _ => return None,
    })
}

#[inline]
pub fn cast_op(word: &[u8]) -> Option<Op> {
    Some(match word {
        b"trunc" => Op::Trunc,
        b"zext" => Op::ZExt,
        b"sext" => Op::SExt,
        b"fptrunc" => Op::FpTrunc,
        b"fpext" => Op::FpExt,
        b"fptoui" => Op::FpToUi,
        b"fptosi" => Op::FpToSi,
        b"uitofp" => Op::UiToFp,
        b"sitofp" => Op::SiToFp,
        b"ptrtoint" | b"ptrtoaddr" => Op::PtrToInt,
        b"inttoptr" => Op::IntToPtr,
        b"bitcast" => Op::Bitcast,
        b"addrspacecast" => Op::SpaceCast,
        _ => return None,
    })
}

const OPCODES: &str = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fneg fadd fsub fmul fdiv frem trunc \
    zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint inttoptr bitcast addrspacecast icmp fcmp phi select \
    freeze call load store getelementptr alloca fence cmpxchg atomicrmw extractelement insertelement shufflevector \
    extractvalue insertvalue va_arg br switch ret unreachable";

impl Parser<'_> {
    /// Stops at a flag that is not allowed, which leaves it to be reported as a bad type.
    #[inline]
    pub(super) fn flags(&mut self, allowed: Flags) -> Flags {
        let mut flags = Flags::empty();
        loop {
            let flag = match self.word() {
                b"nuw" => Flags::NUW,
                b"nsw" | b"inbounds" | b"nusw" => Flags::NSW,
                b"exact" => Flags::EXACT,
                b"disjoint" => Flags::DISJOINT,
                b"nneg" => Flags::NNEG,
                b"nnan" => Flags::NNAN,
                b"ninf" => Flags::NINF,
                b"nsz" => Flags::NSZ,
                b"arcp" => Flags::ARCP,
                b"contract" => Flags::CONTRACT,
                b"afn" => Flags::AFN,
                b"reassoc" => Flags::REASSOC,
                b"fast" => Flags::FAST,
                _ => return flags,
            };
            if !self.advance_if(allowed.contains(flag)) {
                return flags;
            }
            flags |= flag;
        }
    }

    #[inline]
    fn keyword<T>(&mut self, what: &str, meaning: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        let found = meaning(self.word()).ok_or_else(|| self.expected(what))?;
        self.lexer.advance();
        Ok(found)
    }

    pub(super) fn int_condition(&mut self) -> Result<IntCond> {
        self.eat_word("samesign");
        self.keyword("a condition such as 'eq' or 'slt'", IntCond::from_name)
    }

    pub(super) fn float_condition(&mut self) -> Result<FloatCond> {
        self.keyword("a condition such as 'oeq' or 'ult'", FloatCond::from_name)
    }

    fn scope(&mut self) -> Result<Scope> {
        if !self.eat_word("syncscope") {
            return Ok(Scope::System);
        }
        let name = self.parenthesized(Self::string)?;
        scope_named(name.text, name.offset)
    }

    fn ordering(&mut self) -> Result<Ordering> {
        self.keyword("an ordering such as 'monotonic'", |word| match word {
            b"unordered" | b"monotonic" => Some(Ordering::Relaxed),
            b"acquire" => Some(Ordering::Acquire),
            b"release" => Some(Ordering::Release),
            b"acq_rel" => Some(Ordering::AcqRel),
            b"seq_cst" => Some(Ordering::SeqCst),
            _ => None,
        })
    }

    fn volatility(&mut self) -> Hints {
        if self.eat_word("volatile") { Hints::VOLATILE } else { Hints::empty() }
    }

    /// Takes a comma and gives true, unless metadata follows it. Then the comma may be taken or left.
    #[inline]
    fn more_operands(&mut self) -> bool {
        !self.lexer.after().starts_with(b" !") && self.eat(b',') && self.kind() != Tok::Metadata
    }

    fn explicit_alignment(&mut self) -> Result<Option<Align>> {
        if !self.more_operands() {
            return Ok(None);
        }
        self.expect_word("align")?;
        self.alignment().map(Some)
    }

    /// The scope, ordering and alignment that end a memory instruction.
    fn access(&mut self, ty: Type, atomic: bool, hints: Hints) -> Result<Access> {
        let mut access = Access { hints, ..Access::default() };
        if atomic {
            (access.scope, access.ordering) = (self.scope()?, self.ordering()?);
        }
        self.aligned(access, ty)
    }

    fn aligned(&mut self, access: Access, ty: Type) -> Result<Access> {
        Ok(crate::body::aligned(access, self.explicit_alignment()?, ty, &self.module.types))
    }

    fn index_path(&mut self) -> Result<SmallVec<[u32; 4]>> {
        self.expect(b',')?;
        let mut path = smallvec![self.bounded(u32::MAX, "this index")?];
        while self.more_operands() {
            path.push(self.bounded(u32::MAX, "this index")?);
        }
        Ok(path)
    }
}

impl BodyParser<'_, '_> {
    /// Reads one instruction, and says whether it ended the block.
    pub(super) fn instruction(&mut self) -> Result<bool> {
        while self.kind() == Tok::Hash && self.lexer.token.text.starts_with(b"dbg_") {
            self.lexer.advance();
            self.expect(b'(')?;
            self.list(b')', |p| p.metadata_operand().map(drop))?;
        }
        self.body.origin = Origin { offset: self.offset(), line: LineId::default() };
        let name = (self.kind() == Tok::Local).then_some(self.lexer.token);
        if let Some(rest) = name.and(self.lexer.after().strip_prefix(b" =")) {
            self.lexer.resume(rest);
        } else if name.is_some() {
            self.lexer.advance();
            self.expect(b'=')?;
        }
        let first = self.body.f.value_count();
        let keyword = self.take(Tok::Word, "an instruction")?;
        let result = self.operation(keyword)?;
        if self.body.ty(result) != Type::VOID {
            self.define_value(name, result)?;
        } else if name.is_some() {
            return Err(self.body.fault("an instruction that gives no value cannot have a name"));
        }
        self.attachments(first, result)?;
        Ok(!self.body.f[self.body.block].insts.is_empty())
    }

    /// The metadata of an instruction that made the values from `first` on.
    #[inline]
    fn attachments(&mut self, first: usize, result: Value) -> Result<()> {
        while self.kind() == Tok::Metadata || self.at(b',') {
            let (kind, node) = match self.known_location() {
                Some(node) => (&b"dbg"[..], node),
                None => {
                    self.eat(b',');
                    (self.take(Tok::Metadata, "metadata such as '!dbg'")?.text, self.metadata_node()?)
                }
            };
            if kind == b"dbg" && self.wants_lines {
                let line = self.parser.metadata.line(&mut self.parser.module, node);
                self.body.f.set_lines(first..self.body.f.value_count(), line);
            } else if let Some(kind) = Attachment::named(kind) {
                self.parser.metadata.attach(&mut self.body.f, kind, node, self.body.block, result);
            }
        }
        Ok(())
    }

    /// Two values of one stated type.
    #[inline]
    fn operand_pair(&mut self) -> Result<(Type, [Value; 2])> {
        if let Some((pair, rest)) = self.plain_pair(self.lexer.here()) {
            self.lexer.resume(rest);
            return Ok((self.body.ty(pair[0]), pair));
        }
        let ty = self.value_type()?;
        let left = self.value(ty)?;
        self.expect(b',')?;
        Ok((ty, [left, self.value(ty)?]))
    }

    fn compare(&mut self, op: Op, flags: Flags) -> Result<Value> {
        let (ty, args) = self.operand_pair()?;
        Ok(self.body.flagged(op, ty.with_lane(Type::I1), flags, &args))
    }

    #[inline]
    fn operation(&mut self, keyword: Token<'_>) -> Result<Value> {
        if let Some(op) = binary_op(keyword.text) {
            let flags = self.flags(allowed_flags(op));
            let (ty, args) = self.operand_pair()?;
            return Ok(self.body.flagged(op, ty, flags, &args));
        }
        if let Some(op) = cast_op(keyword.text) {
            let flags = self.flags(allowed_flags(op));
            let value = self.typed_value()?;
            self.expect_word("to")?;
            let to = self.value_type()?;
            return Ok(self.body.cast(&self.parser.module, op, flags, value, to));
        }
        match keyword.text {
            b"call" => self.call(),
            b"tail" | b"musttail" | b"notail" => self.expect_word("call").and_then(|()| self.call()),
            b"getelementptr" => self.element(),
            b"load" => self.load(),
            b"store" => self.store(),
            b"phi" => self.phi(),
            b"icmp" => self.int_condition().and_then(|cond| self.compare(Op::ICmp(cond), Flags::empty())),
            b"fcmp" => {
                let flags = self.flags(Flags::FAST);
                self.float_condition().and_then(|cond| self.compare(Op::FCmp(cond), flags))
            }
            b"select" => {
                let flags = self.flags(Flags::FAST);
                let args = [self.typed_value()?, self.next_typed_value()?, self.next_typed_value()?];
                Ok(self.body.flagged(Op::Select, self.body.ty(args[1]), flags, &args))
            }
            b"fneg" | b"freeze" => {
                let op = if keyword.text == b"fneg" { Op::FNeg } else { Op::Freeze };
                let (flags, value) = (self.flags(allowed_flags(op)), self.typed_value()?);
                Ok(self.body.flagged(op, self.body.ty(value), flags, &[value]))
            }
            b"extractvalue" => {
                let (aggregate, path) = (self.typed_value()?, self.index_path()?);
                self.body.extract_value(&self.parser.module, aggregate, &path)
            }
            b"insertvalue" => {
                let (aggregate, member, path) = (self.typed_value()?, self.next_typed_value()?, self.index_path()?);
                self.body.insert_value(&self.parser.module, aggregate, member, &path)
            }
            b"extractelement" => {
                let (vector, index) = (self.typed_value()?, self.next_typed_value()?);
                Ok(self.body.extract_element(vector, index))
            }
            b"insertelement" => {
                let (vector, value, index) = (self.typed_value()?, self.next_typed_value()?, self.next_typed_value()?);
                Ok(self.body.insert_element(vector, value, index))
            }
            b"shufflevector" => self.shuffle(),
            b"alloca" => self.alloca(),
            b"atomicrmw" => self.atomic(),
            b"cmpxchg" => self.compare_swap(),
            b"fence" => {
                let (scope, ordering) = (self.scope()?, self.ordering()?);
                Ok(self.body.emit(Op::Fence(ordering, scope), Type::VOID, &[]))
            }
            b"va_arg" => {
                let list = self.typed_value()?;
                self.expect(b',')?;
                let ty = self.value_type()?;
                Ok(self.body.emit(Op::VaArg, ty, &[list]))
            }
            b"invoke" => self.invoke(),
            b"landingpad" => self.landing_pad(),
            _ => self.terminator(keyword).map(|()| Value::NONE),
        }
    }

    fn terminator(&mut self, keyword: Token<'_>) -> Result<()> {
        match keyword.text {
            b"br" if self.word() == b"label" => {
                let target = self.successor()?;
                self.body.terminate(Op::Jump, &[], &[target]);
            }
            b"br" => {
                let condition = self.typed_value()?;
                let succs = [self.next_successor()?, self.next_successor()?];
                self.body.terminate(Op::Branch, &[condition], &succs);
            }
            b"switch" => {
                let (mut args, mut succs) = (vec![self.typed_value()?], vec![self.next_successor()?]);
                self.expect(b'[')?;
                while !self.eat(b']') {
                    args.push(self.typed_value()?);
                    succs.push(self.next_successor()?);
                }
                self.body.terminate(Op::Switch, &args, &succs);
            }
            b"ret" => {
                let ty = self.ty()?;
                let value = if ty == Type::VOID { None } else { Some(self.value(ty)?) };
                self.body.terminate(Op::Return, value.as_slice(), &[]);
            }
            b"resume" | b"unreachable" => {
                if keyword.text == b"resume" {
                    self.typed_value()?;
                }
                self.body.terminate(Op::Unreachable, &[], &[]);
            }
            b"indirectbr" | b"callbr" | b"catchswitch" | b"catchpad" | b"catchret" | b"cleanuppad" | b"cleanupret" => {
                return Err(Fault::new(keyword.offset, format!("GPUs have no '{}'", keyword.lossy())));
            }
            _ => {
                let fault = Fault::new(keyword.offset, format!("unknown instruction '{}'", keyword.lossy()));
                return Err(fault.map(|error| error.suggest(&keyword.lossy(), OPCODES.split(' '))));
            }
        }
        Ok(())
    }

    fn next_successor(&mut self) -> Result<Block> {
        self.expect(b',')?;
        self.successor()
    }

    fn invoke(&mut self) -> Result<Value> {
        let result = self.call()?;
        self.expect_word("to")?;
        let normal = self.successor()?;
        self.expect_word("unwind")?;
        let unwind = self.successor()?;
        self.body.end_invoke(normal, unwind);
        Ok(result)
    }

    fn landing_pad(&mut self) -> Result<Value> {
        let ty = self.value_type()?;
        self.eat_word("cleanup");
        while self.eat_word("catch") || self.eat_word("filter") {
            self.typed_constant()?;
        }
        Ok(self.body.f.undef(ty))
    }

    fn phi(&mut self) -> Result<Value> {
        let (flags, ty) = (self.flags(Flags::FAST), self.value_type()?);
        let mut incoming = SmallVec::<[_; 4]>::new();
        let mut more = self.at(b'[');
        while more {
            self.expect(b'[')?;
            let value = match self.simple_value(ty)? {
                Some(value) => value,
                None => {
                    let constant = self.constant(ty)?;
                    self.body.phi_constant(&self.parser.module, &constant)?
                }
            };
            self.expect(b',')?;
            incoming.push((self.block_name()?, value));
            self.expect(b']')?;
            more = self.more_operands();
        }
        Ok(self.body.phi(ty, flags, &incoming))
    }

    fn element(&mut self) -> Result<Value> {
        let (flags, source) = (self.flags(Flags::NO_WRAP), self.ty()?);
        let base = self.next_typed_value()?;
        let mut indices = SmallVec::<[_; 4]>::new();
        while self.more_operands() {
            indices.push(self.typed_value()?);
        }
        self.body.element(&self.parser.module, source, flags, base, &indices)
    }

    fn shuffle(&mut self) -> Result<Value> {
        let args = [self.typed_value()?, self.next_typed_value()?];
        self.expect(b',')?;
        if let Some((mask, rest)) = phrases::mask(self.lexer.here()).filter(|_| self.body.ty(args[0]).is_vector()) {
            let (op, ty) = (self.body.f.shuffle(&mask), self.body.ty(args[0]).vector(mask.len() as u32));
            self.lexer.resume(rest);
            return Ok(self.body.emit(op, ty, &args));
        }
        let mask = self.typed_constant()?;
        self.body.shuffle(args, &mask)
    }

    fn load(&mut self) -> Result<Value> {
        let (atomic, hints, ty) = (self.eat_word("atomic"), self.volatility(), self.value_type()?);
        let address = self.next_typed_value()?;
        let access = self.access(ty, atomic, hints)?;
        Ok(self.body.emit(Op::Load(access), ty, &[address]))
    }

    fn store(&mut self) -> Result<Value> {
        let (atomic, hints) = (self.eat_word("atomic"), self.volatility());
        let (value, address) = (self.typed_value()?, self.next_typed_value()?);
        let access = self.parser.access(self.body.ty(value), atomic, hints)?;
        Ok(self.body.emit(Op::Store(access), Type::VOID, &[address, value]))
    }

    fn atomic(&mut self) -> Result<Value> {
        let hints = self.volatility();
        let operation = self.keyword("an operation such as 'add' or 'xchg'", AtomicOp::from_name)?;
        let args = [self.typed_value()?, self.next_typed_value()?];
        let ty = self.body.ty(args[1]);
        let access = self.access(ty, true, hints)?;
        Ok(self.body.emit(Op::Atomic(operation, access), ty, &args))
    }

    fn compare_swap(&mut self) -> Result<Value> {
        self.eat_word("weak");
        let hints = self.volatility();
        let args = [self.typed_value()?, self.next_typed_value()?, self.next_typed_value()?];
        let ty = self.body.ty(args[1]);
        let scope = self.scope()?;
        let (success, failure) = (self.ordering()?, self.ordering()?);
        let ordering = self.body.ordering_of_both(success, failure)?;
        let access = self.aligned(Access { hints, scope, ordering, ..Access::default() }, ty)?;
        Ok(self.body.compare_swap(&mut self.parser.module, access, args))
    }

    fn alloca(&mut self) -> Result<Value> {
        let _ = (self.eat_word("inalloca"), self.eat_word("swifterror"));
        let ty = self.value_type()?;
        let (mut count, mut space) = (self.body.f.constant(Type::I32, 1), 0);
        let mut align = Align::of(self.module.types.align(ty));
        while self.more_operands() {
            if self.eat_word("align") {
                align = self.alignment()?;
            } else if let Some(stated) = self.address_space()? {
                space = stated;
            } else {
                count = self.typed_value()?;
            }
        }
        self.body.alloca(&self.parser.module, ty, count, align, space)
    }
}
