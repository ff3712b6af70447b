//! Types, typed pointers among them.

use super::*;

/// The parameter list of a function type.
#[derive(Clone, Copy)]
pub struct Arity {
    pub fixed: usize,
    pub variadic: bool,
}

impl Parser<'_> {
    #[inline]
    pub(super) fn ty(&mut self) -> Result<Type> {
        let offset = self.offset();
        match self.type_or_function_type()? {
            (ty, None) => Ok(ty),
            _ => Err(Fault::new(offset, "a function type cannot stand here")),
        }
    }

    /// The type of something that exists, which rules out `void`.
    #[inline]
    pub(super) fn value_type(&mut self) -> Result<Type> {
        let offset = self.offset();
        Some(self.ty()?).filter(|&ty| ty != Type::VOID).ok_or_else(|| Fault::new(offset, "'void' cannot stand here"))
    }

    /// For a function type, gives its result type and its arity.
    #[inline]
    pub(super) fn type_or_function_type(&mut self) -> Result<(Type, Option<Arity>)> {
        let ty = self.type_without_suffix()?;
        if self.at(b'*') || self.at(b'(') || self.word() == b"addrspace" { self.suffixes(ty) } else { Ok((ty, None)) }
    }

    #[inline(never)]
    fn suffixes(&mut self, mut ty: Type) -> Result<(Type, Option<Arity>)> {
        let mut arity = None;
        loop {
            if self.at(b'*') || self.word() == b"addrspace" {
                self.pointee = Some(ty).filter(|&ty| arity.is_none() && ty != Type::VOID);
                (ty, arity) = (Type::pointer(self.address_space()?.unwrap_or(0)), None);
                self.expect(b'*')?;
            } else if arity.is_none() && self.eat(b'(') {
                arity = Some(self.nested(Self::arity)?);
            } else {
                return Ok((ty, arity));
            }
        }
    }

    fn arity(&mut self) -> Result<Arity> {
        let mut arity = Arity { fixed: 0, variadic: false };
        self.list(b')', |p| {
            if arity.variadic {
                return Err(p.fault("nothing may follow '...'"));
            }
            arity.variadic = p.eat_word("...");
            if !arity.variadic {
                p.value_type()?;
                arity.fixed += 1;
            }
            Ok(())
        })?;
        Ok(arity)
    }

    #[inline]
    pub(super) fn address_space(&mut self) -> Result<Option<u32>> {
        if !self.eat_word("addrspace") {
            return Ok(None);
        }
        self.parenthesized(|p| match p.kind() {
            Tok::String => match p.next() {
                Token { text: b"A", .. } => Ok(Some(p.module.types.layout.stack_space)),
                Token { text: b"G" | b"P", .. } => Ok(Some(0)),
                other => Err(Fault::new(other.offset, "unknown address space")),
            },
            _ => p.bounded(Type::MAX_SPACE, "this address space").map(Some),
        })
    }

    fn type_without_suffix(&mut self) -> Result<Type> {
        let ty = match self.word() {
            b"i32" => Type::I32,
            b"i64" => Type::I64,
            b"float" => Type::F32,
            b"ptr" => {
                self.pointee = None;
                if let Some((ty, rest)) = phrases::pointer(self.lexer.here()) {
                    self.lexer.resume(rest);
                    return Ok(ty);
                }
                self.lexer.advance();
                return Ok(Type::pointer(self.address_space()?.unwrap_or(0)));
            }
            b"void" => Type::VOID,
            b"half" => Type::F16,
            b"bfloat" => Type::BF16,
            b"double" => Type::F64,
            b"fp128" | b"ppc_fp128" | b"x86_fp80" => Type::F128,
            b"label" | b"metadata" | b"token" => Type::OPAQUE,
            b"target" => {
                self.lexer.advance();
                return self.skip_parentheses().map(|()| Type::OPAQUE);
            }
            // A byte type, `b8`, is an integer that may also hold a piece of a pointer.
            [b'i' | b'b', digits @ ..] if let Some(bits) = decimal(digits) => {
                if !(1..=Type::MAX_INT_BITS.into()).contains(&bits) {
                    return Err(self.fault(format!("an integer must have from 1 to {} bits", Type::MAX_INT_BITS)));
                }
                Type::int(bits as u32)
            }
            _ if self.kind() == Tok::Local => self.named_type(),
            _ if let Some((ty, rest)) = phrases::vector(self.lexer.here()) => {
                self.lexer.resume(rest);
                return Ok(ty);
            }
            _ => return self.nested(Self::compound_type),
        };
        self.lexer.advance();
        Ok(ty)
    }

    #[inline(never)]
    fn named_type(&mut self) -> Type {
        let token = self.lexer.token;
        let mention = self.named_types.entry(token.name()).or_insert_with_key(|name| Mention {
            item: self.module.types.named(name.to_string()),
            pending: Some(token.offset),
        });
        mention.item
    }

    #[inline(never)]
    fn compound_type(&mut self) -> Result<Type> {
        if let Some(ty) = self.literal_struct()? {
            return Ok(ty);
        }
        if self.eat(b'[') {
            let count = self.unsigned()?;
            self.expect_word("x")?;
            let element = self.value_type()?;
            self.expect(b']')?;
            return Ok(self.module.types.literal(Members::Array { element, count }));
        }
        if !self.eat(b'<') {
            return Err(self.expected("a type"));
        }
        if self.word() == b"vscale" {
            return Err(self.fault("GPUs have no scalable vectors"));
        }
        let offset = self.offset();
        let lanes = self.bounded(Type::MAX_LANES, "this vector's length")?;
        self.expect_word("x")?;
        let ty = crate::constant::vector_type(self.ty()?, lanes, offset)?;
        self.expect(b'>').map(|()| ty)
    }

    /// Triton spells out a structure of hundreds of fields on each of hundreds of lines, so comparing bytes with the
    /// last few saves most of the time that reading such a module takes.
    fn literal_struct(&mut self) -> Result<Option<Type>> {
        const REMEMBERED: usize = 4;
        let (start, text) = (self.offset(), self.lexer.here());
        if let Some(&(spelling, ty)) = self.recent_structs.iter().find(|(spelling, _)| text.starts_with(spelling)) {
            self.lexer.seek(start + spelling.len() as u32);
            return Ok(Some(ty));
        }
        let Some(members) = self.struct_body()? else { return Ok(None) };
        let (ty, spelling) =
            (self.module.types.literal(members), text[..(self.offset() - start) as usize].trim_ascii_end());
        // What has a comment after it might match the start of a longer comment.
        if !spelling.contains(&b';') {
            self.recent_structs.truncate(REMEMBERED - 1);
            self.recent_structs.insert(0, (spelling, ty));
        }
        Ok(Some(ty))
    }

    /// Takes the opening of a structure, if there is one, and says whether it is packed.
    pub(super) fn open_struct(&mut self) -> Option<bool> {
        let packed = self.advance_if(self.at(b'<') && self.lexer.peek().kind == Tok::Punct(b'{'));
        self.eat(b'{').then_some(packed)
    }

    fn struct_body(&mut self) -> Result<Option<Members>> {
        let Some(packed) = self.open_struct() else { return Ok(None) };
        let mut fields = Vec::new();
        self.list(b'}', |p| p.value_type().map(|field| fields.push(field)))?;
        if packed {
            self.expect(b'>')?;
        }
        Ok(Some(Members::Struct { fields: fields.into(), packed }))
    }

    /// `%name = type ...`
    pub(super) fn type_definition(&mut self) -> Result<()> {
        let was_used = self.named_types.contains_key(&self.lexer.token.name());
        let mut ty = self.named_type();
        let token = self.next();
        self.expect(b'=')?;
        self.expect_word("type")?;
        if self.named_types[&token.name()].pending.is_none() {
            return Err(Fault::new(token.offset, format!("type '%{}' is defined twice", token.name())));
        }
        if let Some(members) = self.struct_body()? {
            self.module.types.define(ty, members);
        } else if !self.eat_word("opaque") {
            if was_used {
                return Err(Fault::new(token.offset, "only a structure can be used before its definition"));
            }
            ty = self.ty()?;
        }
        self.named_types.insert(token.name(), Mention { item: ty, pending: None });
        Ok(())
    }
}
