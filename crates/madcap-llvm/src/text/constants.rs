//! Constants and constant expressions.

use super::instructions::{binary_op, cast_op};
use super::*;
use crate::constant::{Constant, Expression, Form};

impl Parser<'_> {
    pub(super) fn typed_constant(&mut self) -> Result<Constant> {
        let ty = self.value_type()?;
        self.constant(ty)
    }

    pub(super) fn constant(&mut self, ty: Type) -> Result<Constant> {
        let offset = self.offset();
        let form = self.nested(|p| p.constant_form(ty))?;
        let mismatch =
            || Fault::new(offset, format!("this is not a constant of type '{}'", self.module.types.name(ty)));
        Ok(Constant { ty, offset, form: form.ok_or_else(mismatch)? })
    }

    /// None for a constant that cannot have this type.
    fn constant_form(&mut self, ty: Type) -> Result<Option<Form>> {
        let when = |suits: bool, form| Ok(suits.then_some(form));
        match self.kind() {
            Tok::Number => return self.number(ty),
            Tok::Global => return when(ty.is_pointer(), Form::Symbol(self.symbol())),
            Tok::Punct(b'{' | b'[' | b'<') => return self.members(ty),
            Tok::Word if matches!(self.word(), [b'f' | b'u' | b's', b'0', b'x', ..]) => return self.number(ty),
            Tok::Word => {}
            _ => return Err(self.expected("a value")),
        }
        let token = self.next();
        match token.text {
            b"true" | b"false" => when(ty == Type::I1, Form::Bits((token.text == b"true").into())),
            b"null" => when(ty.is_address(), Form::Bits(0)),
            b"none" => when(ty == Type::OPAQUE, Form::Bits(0)),
            b"zeroinitializer" => when(true, Form::Bits(0)),
            b"undef" | b"poison" => when(true, Form::Undef),
            b"c" => {
                let bytes = self.string()?.unescaped();
                Ok(Form::of_bytes(&self.module.types, ty, bytes.into()))
            }
            b"splat" => {
                let lane = self.parenthesized(Self::typed_constant)?;
                when(ty.is_vector() && lane.ty == ty.lane(), Form::of_splat(lane))
            }
            b"dso_local_equivalent" | b"no_cfi" if self.kind() == Tok::Global => self.constant_form(ty),
            b"blockaddress" | b"ptrauth" => Err(Fault::new(token.offset, format!("GPUs have no '{}'", token.lossy()))),
            _ => self.expression(token, ty),
        }
    }

    fn number(&mut self, ty: Type) -> Result<Option<Form>> {
        let text = self.next().text;
        let payload = match text.ends_with(b"nan") && self.at(b'(') {
            true => Some(self.parenthesized(|p| p.take(Tok::Number, "a payload"))?.text),
            false => None,
        };
        Ok(match ty {
            _ if ty.is_vector() => None,
            _ if ty.is_int() => numbers::integer(text, ty),
            _ if ty.is_float() => numbers::float(text, payload, ty),
            _ => None,
        })
    }

    /// The symbol that the current token names.
    pub(super) fn symbol(&mut self) -> Symbol {
        let token = self.next();
        let declare = |name: &Name<'_>| {
            let item = self.module.symbols.push(SymbolData {
                name: name.to_bytes(),
                linkage: Linkage::default(),
                visibility: Visibility::default(),
                space: 0,
                offset: token.offset,
                kind: SymbolKind::Function(Prototype::default()),
            });
            Mention { item, pending: Some(token.offset) }
        };
        self.symbols.entry(token.name()).or_insert_with_key(declare).item
    }

    fn members(&mut self, ty: Type) -> Result<Option<Form>> {
        let packed = self.open_struct();
        let close = match packed {
            Some(_) => b'}',
            None if self.next().kind == Tok::Punct(b'[') => b']',
            None => b'>',
        };
        let mut members = Vec::new();
        self.list(close, |p| p.typed_constant().map(|member| members.push(member)))?;
        if packed == Some(true) {
            self.expect(b'>')?;
        }
        let types = &self.module.types;
        let brackets_suit = match ty.is_aggregate().then(|| &types.aggregate(ty).members) {
            Some(Members::Array { .. }) => close == b']',
            Some(Members::Struct { packed: wanted, .. }) => packed == Some(*wanted),
            Some(Members::Unknown) => false,
            None => close == b'>' && ty.is_vector(),
        };
        Ok(Form::of_members(types, ty, members).filter(|_| brackets_suit))
    }

    pub(super) fn expression(&mut self, keyword: Token<'_>, ty: Type) -> Result<Option<Form>> {
        if let Some(op) = cast_op(keyword.text) {
            let (operand, to) = self.cast_operands()?;
            return Ok((to == ty).then(|| Form::of_cast(op, operand, to)));
        }
        let (mut expression, count) = match keyword.text {
            b"getelementptr" => (Expression::Element(Type::VOID), 1..=usize::MAX),
            b"icmp" => (Expression::Plain(Op::ICmp(self.int_condition()?)), 2..=2),
            b"fcmp" => (Expression::Plain(Op::FCmp(self.float_condition()?)), 2..=2),
            b"select" => (Expression::Plain(Op::Select), 3..=3),
            b"fneg" => (Expression::Plain(Op::FNeg), 1..=1),
            b"extractelement" => (Expression::Plain(Op::ExtractAt), 2..=2),
            b"insertelement" => (Expression::Plain(Op::InsertAt), 3..=3),
            b"shufflevector" => (Expression::Shuffle, 3..=3),
            word if let Some(op) = binary_op(word) => (Expression::Plain(op), 2..=2),
            _ => return Err(Fault::new(keyword.offset, "expected a value")),
        };
        self.flags(Flags::all());
        self.skip_inrange()?;
        self.expect(b'(')?;
        if let Expression::Element(source) = &mut expression {
            *source = self.ty()?;
            self.expect(b',')?;
        }
        let mut operands = Vec::new();
        self.list(b')', |p| {
            p.skip_inrange()?;
            p.typed_constant().map(|operand| operands.push(operand))
        })?;
        if !count.contains(&operands.len()) {
            return Err(Fault::new(keyword.offset, "this constant expression has the wrong number of operands"));
        }
        Ok(Some(Form::Expression(expression, operands.into())))
    }

    fn cast_operands(&mut self) -> Result<(Constant, Type)> {
        self.parenthesized(|p| {
            let operand = p.typed_constant()?;
            p.expect_word("to")?;
            Ok((operand, p.value_type()?))
        })
    }

    fn skip_inrange(&mut self) -> Result<()> {
        if self.eat_word("inrange") { self.skip_parentheses() } else { Ok(()) }
    }
}
