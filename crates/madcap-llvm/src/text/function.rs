//! Function bodies: blocks, and the definitions and uses of local values.

use std::ops::{Deref, DerefMut};

use super::locals::{Local, Locals};
use super::module::Definition;
use super::*;
use crate::body::Body;

/// The parser while it is inside a function.
pub(super) struct BodyParser<'p, 'a> {
    pub(super) parser: &'p mut Parser<'a>,
    pub body: Body,
    pub(super) locals: Locals<'a>,
    pub wants_lines: bool,
}

impl<'a> Deref for BodyParser<'_, 'a> {
    type Target = Parser<'a>;

    #[inline]
    fn deref(&self) -> &Parser<'a> {
        self.parser
    }
}

impl DerefMut for BodyParser<'_, '_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.parser
    }
}

impl<'a> Parser<'a> {
    pub(super) fn function_body(&mut self, definition: Definition<'a>) -> Result<Function> {
        /// A little less than a typical instruction takes, to size the arena.
        const BYTES_PER_VALUE: usize = 24;
        let Definition { symbol, params, subprogram, group_size, body } = definition;
        group_size.into_iter().for_each(|node| self.metadata.require_group_size(&mut self.module, symbol, node));
        let subprogram = subprogram.filter(|&node| self.metadata.wants_lines(node));
        let line = subprogram.map(|node| self.metadata.line(&mut self.module, node)).unwrap_or_default();
        let origin = Origin { offset: self.module.symbols[symbol].offset, line };
        let mentioned = self.mentioned();
        self.lexer.seek(body.start + 1);
        let mut parser = BodyParser {
            body: Body::new(&self.module, symbol, origin, body.len() / BYTES_PER_VALUE),
            locals: Locals::for_body_of(body.len()),
            wants_lines: subprogram.is_some(),
            parser: self,
        };
        for (index, name) in params.into_iter().enumerate() {
            parser.define_value(name, parser.body.f.params[index])?;
        }
        parser.blocks()?;
        let body = parser.body;
        if self.mentioned() != mentioned {
            self.check_all_defined()?;
        }
        body.finish(&self.module)
    }

    /// Grows when a body mentions something that the top level does not have.
    fn mentioned(&self) -> usize {
        self.named_types.len() + self.symbols.len() + self.numbered_nodes.len()
    }
}

impl<'a> BodyParser<'_, 'a> {
    fn blocks(&mut self) -> Result<()> {
        let mut entry = Some(Block::ENTRY);
        while entry.is_some() || !self.eat(b'}') {
            if self.eat_word("uselistorder") {
                self.use_list_order()?;
                continue;
            }
            let label = (self.kind() == Tok::Label).then(|| self.next());
            self.body.block = self.define_block(label, entry.take())?;
            while !self.instruction()? {}
        }
        match (self.locals.undefined > 0).then(|| self.locals.first_undefined()).flatten() {
            Some((name, offset)) => Err(Fault::new(offset, format!("'%{name}' is not defined"))),
            None => Ok(()),
        }
    }

    /// The name that a definition gives or implies, and what has been assumed about it so far.
    fn claim(&mut self, token: Option<Token<'a>>, local: Local) -> Result<Option<Local>> {
        let offset = token.map_or(self.body.origin.offset, |token| token.offset);
        let name = token.map_or(Name::Number(self.locals.next as u32), |token| token.name());
        if let Name::Number(number) = name {
            if u64::from(number) < self.locals.next {
                return Err(Fault::new(offset, format!("expected a number of {} or more", self.locals.next)));
            }
            self.locals.next = u64::from(number) + 1;
        }
        let slot = self.locals.slot(name);
        let assumed = match *slot {
            None => None,
            Some(Mention { item, pending: Some(_) }) => Some(item),
            Some(_) => {
                let name = token.map(|token| token.lossy()).unwrap_or_default();
                return Err(Fault::new(offset, format!("'%{name}' is defined twice")));
            }
        };
        // A block that has been branched to already exists.
        let item = if let Some(block @ Local::Block(_)) = assumed { block } else { local };
        *slot = Some(Mention { item, pending: None });
        self.locals.undefined -= usize::from(assumed.is_some());
        Ok(assumed)
    }

    #[inline]
    pub(super) fn define_value(&mut self, token: Option<Token<'a>>, value: Value) -> Result<()> {
        if token.is_some_and(|token| !token.quoted && self.locals.define_next(token.text, value)) {
            return Ok(());
        }
        match self.claim(token, Local::Value(value))? {
            None => Ok(()),
            Some(Local::Value(placeholder)) if self.body.ty(placeholder) == self.body.ty(value) => {
                self.body.resolve(placeholder, value);
                Ok(())
            }
            Some(assumed) => {
                let (used, actual) = (self.type_name(assumed), self.type_name(Local::Value(value)));
                Err(self.body.fault(format!("this value has type '{actual}' but was used as '{used}'")))
            }
        }
    }

    fn define_block(&mut self, label: Option<Token<'a>>, entry: Option<Block>) -> Result<Block> {
        self.body.origin.offset = label.map_or(self.offset(), |label| label.offset);
        match self.claim(label, Local::Block(entry.unwrap_or(self.body.f.blocks.next_key())))? {
            None => Ok(entry.unwrap_or_else(|| self.body.f.add_block())),
            Some(Local::Block(block)) => Ok(block),
            Some(Local::Value(_)) => Err(self.body.fault("this label was used as a value")),
        }
    }

    fn type_name(&self, local: Local) -> String {
        match local {
            Local::Value(value) => self.module.types.name(self.body.ty(value)),
            Local::Block(_) => "label".into(),
        }
    }

    /// What the current token names. If that is not defined yet, `assume` makes a stand-in.
    #[inline]
    fn local(&mut self, assume: impl FnOnce(&mut Body) -> Local) -> Local {
        let token = self.parser.lexer.token;
        let slot = self.locals.slot(token.name());
        if let Some(mention) = slot {
            return mention.item;
        }
        let item = assume(&mut self.body);
        *slot = Some(Mention { item, pending: Some(token.offset) });
        self.locals.undefined += 1;
        item
    }

    #[cold]
    fn misused(&self, local: Local, wanted: &str) -> Fault {
        let (name, actual) = (self.lexer.token.name(), self.type_name(local));
        self.fault(format!("'%{name}' has type '{actual}' but is used as '{wanted}'"))
    }

    #[inline]
    pub(super) fn value(&mut self, ty: Type) -> Result<Value> {
        match self.simple_value(ty)? {
            Some(value) => Ok(value),
            None => {
                let constant = self.constant(ty)?;
                self.body.constant(&self.parser.module, &constant)
            }
        }
    }

    /// A local value or a small integer, which is what nearly all operands are.
    pub(super) fn simple_value(&mut self, ty: Type) -> Result<Option<Value>> {
        let value = match self.kind() {
            Tok::Local => match self.local(|body| Local::Value(body.placeholder(ty))) {
                Local::Value(value) if self.body.ty(value) == ty => value,
                other => return Err(self.misused(other, &self.module.types.name(ty))),
            },
            Tok::Number
                if ty.is_small_int()
                    && let Some(bits) = numbers::small_integer(self.lexer.token.text, ty) =>
            {
                self.body.f.constant(ty, bits)
            }
            _ => return Ok(None),
        };
        self.lexer.advance();
        Ok(Some(value))
    }

    pub(super) fn typed_value(&mut self) -> Result<Value> {
        if let Some((value, rest)) = self.plain_operand(self.lexer.here()) {
            self.lexer.resume(rest);
            return Ok(value);
        }
        let ty = self.value_type()?;
        self.value(ty)
    }

    /// A comma and a typed value.
    pub(super) fn next_typed_value(&mut self) -> Result<Value> {
        if let Some((value, rest)) = self.lexer.here().strip_prefix(b", ").and_then(|text| self.plain_operand(text)) {
            self.lexer.resume(rest);
            return Ok(value);
        }
        self.expect(b',')?;
        self.typed_value()
    }

    pub(super) fn block_name(&mut self) -> Result<Block> {
        if self.kind() != Tok::Local {
            return Err(self.expected("the name of a block"));
        }
        match self.local(|body| Local::Block(body.f.add_block())) {
            Local::Block(block) => {
                self.lexer.advance();
                Ok(block)
            }
            other => Err(self.misused(other, "label")),
        }
    }

    /// `label %name`
    pub(super) fn successor(&mut self) -> Result<Block> {
        self.expect_word("label")?;
        let offset = self.offset();
        let block = Some(self.block_name()?).filter(|&block| block != Block::ENTRY);
        block.ok_or_else(|| Fault::new(offset, "nothing may branch to the entry block"))
    }
}
