//! The parser for LLVM's textual IR.
//!
//! It goes over the input twice. First it reads all but the function bodies, which it only steps over. Then, with
//! every type, symbol, attribute group and metadata node known, it reads each body straight into its final form.

mod attributes;
mod calls;
mod constants;
mod function;
mod instructions;
mod lexer;
mod locals;
mod metadata;
mod module;
mod numbers;
mod phrases;
mod types;

use madcap_ir::*;
use rustc_hash::FxHashMap;

use self::lexer::{Lexer, Name, Tok, Token, decimal};
use self::module::Definition;
use crate::call::{Callee, Callees};
use crate::metadata::{Metadata, NodeId};
use crate::{Header, MAX_NESTING, Result, Unit};

/// Looks at the `target` lines that open a module.
pub fn header(text: &[u8]) -> Header {
    let (mut header, mut lexer) = (Header::default(), Lexer::new(text));
    while matches!(lexer.token.text, b"target" | b"source_filename") {
        let mut key = lexer.token;
        while matches!(lexer.token.kind, Tok::Word | Tok::Punct(b'=')) {
            key = if lexer.token.kind == Tok::Word { lexer.token } else { key };
            lexer.advance();
        }
        match key.text {
            b"triple" => header.triple = Some(lexer.token.lossy()),
            b"datalayout" => header.data_layout = Some(lexer.token.lossy()),
            _ => {}
        }
        lexer.advance();
    }
    header
}

/// A module whose top level has been read.
pub struct Reader<'a> {
    parser: Parser<'a>,
    /// The bodies that have not been read yet.
    definitions: FxHashMap<Symbol, Definition<'a>>,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a [u8], layout: DataLayout) -> Result<Self> {
        let mut parser = Parser {
            lexer: Lexer::new(text),
            depth: 0,
            module: Module::new(layout),
            named_types: FxHashMap::default(),
            recent_structs: Vec::new(),
            recent_location: None,
            pointee: None,
            symbols: FxHashMap::default(),
            callees: Callees::default(),
            asms: FxHashMap::default(),
            groups: FxHashMap::default(),
            numbered_nodes: FxHashMap::default(),
            metadata: Metadata::new(lexer::unescape),
        };
        let definitions = parser.top_level()?.into_iter().map(|definition| (definition.symbol, definition)).collect();
        Ok(Self { parser, definitions })
    }

    pub fn read_all(mut self) -> Result<(Module, Vec<Function>)> {
        let mut definitions: Vec<_> = self.definitions.into_values().collect();
        definitions.sort_unstable_by_key(|definition| definition.body.start);
        let functions = definitions.into_iter().map(|definition| self.parser.function_body(definition));
        let functions = functions.collect::<Result<_>>()?;
        Ok((self.parser.module, functions))
    }
}

impl Unit for Reader<'_> {
    fn module(&self) -> &Module {
        &self.parser.module
    }

    fn definition_of(&mut self, name: &[u8]) -> Result<Option<Symbol>> {
        let symbol = self.parser.symbols.get(&Name::Text(name.into())).map(|mention| mention.item);
        Ok(symbol.filter(|&symbol| self.parser.module.symbols[symbol].is_defined()))
    }

    fn complete(&mut self, symbol: Symbol) -> Result<Option<Function>> {
        self.definitions.remove(&symbol).map(|definition| self.parser.function_body(definition)).transpose()
    }
}

/// Something that can be mentioned before it is defined.
#[derive(Clone, Copy)]
struct Mention<T> {
    item: T,
    /// Where it was first used, until it is defined.
    pending: Option<u32>,
}

/// The first thing in a table that was used and never defined.
fn first_undefined<'t, K, T: 't>(table: impl IntoIterator<Item = (K, &'t Mention<T>)>) -> Option<(K, u32)> {
    table.into_iter().filter_map(|(name, mention)| Some((name, mention.pending?))).min_by_key(|(_, offset)| *offset)
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    depth: u32,
    module: Module,
    named_types: FxHashMap<Name<'a>, Mention<Type>>,
    /// The latest literal structures, each with its spelling up to the token after it.
    recent_structs: Vec<(&'a [u8], Type)>,
    /// The node that the latest `!dbg` named, by its number.
    recent_location: Option<(u32, NodeId)>,
    /// What the latest typed pointer points at.
    pointee: Option<Type>,
    symbols: FxHashMap<Name<'a>, Mention<Symbol>>,
    callees: Callees,
    /// By its text and constraints as they are spelled, and whether it is marked as having effects.
    asms: FxHashMap<([&'a [u8]; 2], bool), Callee>,
    groups: FxHashMap<u64, Attributes>,
    numbered_nodes: FxHashMap<u64, Mention<NodeId>>,
    metadata: Metadata<'a>,
}

impl<'a> Parser<'a> {
    #[inline]
    fn kind(&self) -> Tok {
        self.lexer.token.kind
    }

    #[inline]
    fn offset(&self) -> u32 {
        self.lexer.token.offset
    }

    /// The current token's text if it is a word, else nothing.
    #[inline]
    fn word(&self) -> &'a [u8] {
        if self.kind() == Tok::Word { self.lexer.token.text } else { &[] }
    }

    #[inline]
    fn next(&mut self) -> Token<'a> {
        let token = self.lexer.token;
        self.lexer.advance();
        token
    }

    #[inline]
    fn at(&self, punct: u8) -> bool {
        self.kind() == Tok::Punct(punct)
    }

    #[inline]
    fn advance_if(&mut self, condition: bool) -> bool {
        if condition {
            self.lexer.advance();
        }
        condition
    }

    #[inline]
    fn eat(&mut self, punct: u8) -> bool {
        self.advance_if(self.at(punct))
    }

    #[inline]
    fn eat_word(&mut self, word: &str) -> bool {
        self.advance_if(self.word() == word.as_bytes())
    }

    #[cold]
    fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::new(self.offset(), message)
    }

    #[cold]
    fn expected(&self, what: impl std::fmt::Display) -> Fault {
        match self.kind() {
            Tok::Unterminated => self.fault("this string or comment has no end"),
            Tok::End => self.fault(format!("expected {what}, but the input ends")),
            _ => self.fault(format!("expected {what}")),
        }
    }

    #[inline]
    fn expect(&mut self, punct: u8) -> Result<()> {
        if self.eat(punct) { Ok(()) } else { Err(self.expected(format_args!("'{}'", char::from(punct)))) }
    }

    #[inline]
    fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(format_args!("'{word}'"))) }
    }

    #[inline]
    fn take(&mut self, kind: Tok, what: &str) -> Result<Token<'a>> {
        if self.kind() == kind { Ok(self.next()) } else { Err(self.expected(what)) }
    }

    fn string(&mut self) -> Result<Token<'a>> {
        self.take(Tok::String, "a string")
    }

    #[inline]
    fn unsigned(&mut self) -> Result<u64> {
        let number = decimal(self.lexer.token.text).filter(|_| self.kind() == Tok::Number);
        let number = number.ok_or_else(|| self.expected("a number that is not negative"))?;
        self.lexer.advance();
        Ok(number)
    }

    #[inline]
    fn bounded(&mut self, most: u32, what: &str) -> Result<u32> {
        let offset = self.offset();
        let number = u32::try_from(self.unsigned()?).ok().filter(|&number| number <= most);
        number.ok_or_else(|| Fault::new(offset, format!("{what} is over the limit of {most}")))
    }

    fn parenthesized<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(b'(')?;
        let result = inside(self)?;
        self.expect(b')')?;
        Ok(result)
    }

    /// Comma-separated items, up to and including `close`.
    #[inline]
    fn list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.eat(b',') {
                return self.expect(close);
            }
        }
    }

    /// Steps over a parenthesised group whose contents do not matter, if there is one.
    fn skip_parentheses(&mut self) -> Result<()> {
        let mut depth = usize::from(self.eat(b'('));
        while depth > 0 {
            match self.kind() {
                Tok::Punct(b'(') => depth += 1,
                Tok::Punct(b')') => depth -= 1,
                Tok::End | Tok::Unterminated => return Err(self.expected("')'")),
                _ => {}
            }
            self.lexer.advance();
        }
        Ok(())
    }

    /// Bounds the recursion of `inside`.
    fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(self.fault(format!("this nests deeper than the limit of {MAX_NESTING}")));
        }
        self.depth += 1;
        let result = inside(self);
        self.depth -= 1;
        result
    }
}
