//! Metadata. All of it is checked, and what gives source lines, loop hints and annotations is kept.

use std::ops::Range;

use super::*;
use crate::annotations::annotate;
use crate::constant::{Constant, Form};

/// An index into [`Metadata::nodes`].
pub type NodeId = u32;

#[derive(Clone, Copy, Default)]
pub enum Operand<'a> {
    #[default]
    Other,
    Node(NodeId),
    String(Token<'a>),
    Integer(i64),
    Symbol(Symbol),
}

#[derive(Clone, Default)]
enum Node {
    #[default]
    Other,
    /// A stretch of [`Metadata::operands`].
    Tuple(Range<u32>),
    /// A location, a scope or a compile unit.
    Place(Place),
    /// The index of a file's name in [`Metadata::operands`]. Its directory follows.
    File(u32),
}

#[derive(Clone, Copy, Default)]
struct Place {
    line: u32,
    column: u32,
    scope: Option<NodeId>,
    file: Option<NodeId>,
    /// A compile unit that asks for no debug output.
    silent: bool,
}

#[derive(Default)]
pub struct Metadata<'a> {
    numbered: FxHashMap<u64, Mention<NodeId>>,
    nodes: Vec<Node>,
    operands: Vec<Operand<'a>>,
    named: Vec<(&'a [u8], NodeId)>,
    /// By node, once it has been asked for.
    lines: Vec<LineId>,
    files: FxHashMap<NodeId, u32>,
}

impl<'a> Metadata<'a> {
    fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() as NodeId - 1
    }

    pub fn tuple(&self, operand: Operand<'_>) -> &[Operand<'a>] {
        match operand {
            Operand::Node(id) if let Node::Tuple(range) = &self.nodes[id as usize] => {
                &self.operands[range.start as usize..range.end as usize]
            }
            _ => &[],
        }
    }

    fn place(&self, id: NodeId) -> Option<Place> {
        if let Node::Place(place) = self.nodes[id as usize] { Some(place) } else { None }
    }

    /// A place and the scopes around it.
    fn scopes(&self, id: NodeId) -> impl Iterator<Item = Place> {
        std::iter::successors(self.place(id), |place| self.place(place.scope?)).take(MAX_NESTING as usize)
    }

    /// The nodes that a named list such as `!llvm.module.flags` holds.
    fn listed(&self, name: &[u8]) -> impl Iterator<Item = &[Operand<'a>]> {
        let lists = self.named.iter().filter(move |(key, _)| *key == name);
        lists.flat_map(|&(_, id)| self.tuple(Operand::Node(id))).map(|&entry| self.tuple(entry))
    }

    pub fn unrolling(&self, hints: NodeId) -> Unroll {
        let asked = |&hint: &Operand<'_>| match self.tuple(hint) {
            [Operand::String(name), rest @ ..] => match (name.text.strip_prefix(b"llvm.loop.unroll."), rest) {
                (Some(b"disable"), []) | (Some(b"count"), [Operand::Integer(1)]) => Unroll::Never,
                (Some(b"count"), &[Operand::Integer(count @ 2..)]) => Unroll::Times(count.min(0xFFFF) as u16),
                (Some(b"enable" | b"full"), []) => Unroll::Wanted,
                (Some(b"runtime.disable"), []) => Unroll::NotAtRunTime,
                _ => Unroll::Unstated,
            },
            _ => Unroll::Unstated,
        };
        self.tuple(Operand::Node(hints)).iter().map(asked).max().unwrap_or_default()
    }

    /// Whether a function with this `DISubprogram` is to have line tables.
    pub fn wants_lines(&self, subprogram: NodeId) -> bool {
        !self.scopes(subprogram).any(|place| place.silent)
    }

    pub fn line(&mut self, module: &mut Module, id: NodeId) -> LineId {
        if self.lines.len() <= id as usize {
            self.lines.resize(self.nodes.len(), LineId::default());
        }
        let file = || self.scopes(id).find_map(|place| place.file);
        if self.lines[id as usize] == LineId::default()
            && let (Some(Place { line, column, .. }), Some(file)) = (self.place(id), file())
            && let Some(file) = self.file(module, file)
        {
            self.lines[id as usize] = module.lines.push(SourceLine { file, line, column });
        }
        self.lines[id as usize]
    }

    fn file(&mut self, module: &mut Module, id: NodeId) -> Option<u32> {
        let Node::File(start) = self.nodes[id as usize] else { return None };
        let text = |index: u32| match self.operands[index as usize] {
            Operand::String(token) => token.unescaped().into(),
            _ => Box::default(),
        };
        Some(*self.files.entry(id).or_insert_with(|| {
            module.files.push(SourceFile { name: text(start), directory: text(start + 1) });
            module.files.len() as u32 - 1
        }))
    }

    pub fn numbered_count(&self) -> usize {
        self.numbered.len()
    }

    pub fn check_all_defined(&self) -> Result<()> {
        let undefined = first_undefined(&self.numbered);
        undefined.map_or(Ok(()), |(number, offset)| Err(Fault::new(offset, format!("'!{number}' is not defined"))))
    }

    /// Moves module flags and `nvvm.annotations` to where the IR keeps them.
    pub fn apply(&self, module: &mut Module) {
        for flag in self.listed(b"llvm.module.flags") {
            if let [_, Operand::String(name), Operand::Integer(value)] = flag {
                module.flags.push((name.lossy(), *value));
            }
        }
        for entry in self.listed(b"nvvm.annotations") {
            let [Operand::Symbol(symbol), pairs @ ..] = entry else { continue };
            for pair in pairs.chunks(2) {
                let [Operand::String(key), values] = pair else { continue };
                for value in self.tuple(*values).iter().chain([values]) {
                    if let Operand::Integer(value) = value {
                        annotate(&mut module.symbols[*symbol], &key.lossy(), *value as u64);
                    }
                }
            }
        }
    }
}

impl<'a> Parser<'a> {
    /// `!12 = ...` or `!name = !{...}`
    pub(super) fn metadata_definition(&mut self) -> Result<()> {
        let token = self.lexer.token;
        let Some(number) = decimal(token.text) else {
            self.lexer.advance();
            self.expect(b'=')?;
            let list = self.metadata_node()?;
            self.metadata.named.push((token.text, list));
            return Ok(());
        };
        let id = self.numbered_node(number);
        if self
            .metadata
            .numbered
            .insert(number, Mention { item: id, pending: None })
            .is_some_and(|m| m.pending.is_none())
        {
            return Err(Fault::new(token.offset, format!("'!{number}' is defined twice")));
        }
        self.expect(b'=')?;
        self.eat_word("distinct");
        self.metadata.nodes[id as usize] = self.node_contents()?;
        Ok(())
    }

    #[inline]
    fn numbered_node(&mut self, number: u64) -> NodeId {
        let offset = self.next().offset;
        let Metadata { numbered, nodes, .. } = &mut self.metadata;
        let mention = numbered.entry(number).or_insert_with(|| {
            nodes.push(Node::Other);
            Mention { item: nodes.len() as NodeId - 1, pending: Some(offset) }
        });
        mention.item
    }

    /// A reference to a node, or one written in place.
    #[inline]
    pub(super) fn metadata_node(&mut self) -> Result<NodeId> {
        if self.kind() == Tok::Metadata
            && let Some(number) = decimal(self.lexer.token.text)
        {
            return Ok(self.numbered_node(number));
        }
        self.eat_word("distinct");
        let node = self.nested(Self::node_contents)?;
        Ok(self.metadata.add(node))
    }

    fn node_contents(&mut self) -> Result<Node> {
        let kind = self.take(Tok::Metadata, "metadata")?;
        if kind.text.is_empty() {
            self.expect(b'{')?;
            let mut operands = smallvec::SmallVec::<[Operand<'a>; 8]>::new();
            self.list(b'}', |p| p.metadata_operand().map(|operand| operands.push(operand)))?;
            let start = self.metadata.operands.len() as u32;
            self.metadata.operands.extend(operands);
            return Ok(Node::Tuple(start..self.metadata.operands.len() as u32));
        }
        if !kind.text.starts_with(b"DI") && kind.text != b"GenericDINode" {
            return Err(Fault::new(kind.offset, "expected a metadata node"));
        }
        let (mut place, mut path) = (Place::default(), [Operand::Other; 2]);
        self.expect(b'(')?;
        self.list(b')', |p| {
            if kind.text == b"DIArgList" {
                return p.metadata_operand().map(drop);
            }
            let key = if p.kind() == Tok::Label { p.next().text } else { &[] };
            place.silent |= key == b"emissionKind" && p.word() == b"NoDebug";
            match (key, p.field_value()?) {
                (b"line", Operand::Integer(line)) => place.line = line as u32,
                (b"column", Operand::Integer(column)) => place.column = column as u32,
                (b"scope", Operand::Node(scope)) => place.scope = place.scope.or(Some(scope)),
                (b"unit", Operand::Node(unit)) => place.scope = Some(unit),
                (b"file", Operand::Node(file)) => place.file = Some(file),
                (b"filename", name) => path[0] = name,
                (b"directory", directory) => path[1] = directory,
                _ => {}
            }
            Ok(())
        })?;
        if kind.text != b"DIFile" {
            return Ok(Node::Place(place));
        }
        self.metadata.operands.extend(path);
        Ok(Node::File(self.metadata.operands.len() as u32 - 2))
    }

    /// The value of a field of a debug node.
    fn field_value(&mut self) -> Result<Operand<'a>> {
        match self.kind() {
            Tok::String => Ok(Operand::String(self.next())),
            Tok::Punct(b'{') => {
                self.lexer.advance();
                self.nested(|p| p.list(b'}', |p| p.metadata_operand().map(drop))).map(|()| Operand::Other)
            }
            Tok::Number | Tok::Word => {
                let typed = self.kind() == Tok::Word
                    && !matches!(self.lexer.peek().kind, Tok::Punct(b',' | b')' | b'|' | b'('));
                if typed {
                    return self.metadata_operand();
                }
                let first = self.next();
                // AMD's expressions have operations with arguments, such as `DIOpArg(0, ptr)`.
                self.skip_parentheses()?;
                while self.eat(b'|') {
                    self.next();
                }
                Ok(decimal(first.text).map_or(Operand::Other, |number| Operand::Integer(number as i64)))
            }
            _ => self.metadata_operand(),
        }
    }

    /// An element of a tuple, or an argument of type `metadata`. Local values in it are not uses.
    pub(super) fn metadata_operand(&mut self) -> Result<Operand<'a>> {
        if self.eat_word("null") {
            return Ok(Operand::Other);
        }
        if self.kind() == Tok::Metadata && self.lexer.token.text.is_empty() && self.lexer.peek().kind == Tok::String {
            self.lexer.advance();
            return Ok(Operand::String(self.next()));
        }
        if self.kind() == Tok::Metadata || self.word() == b"distinct" {
            return self.metadata_node().map(Operand::Node);
        }
        let ty = self.value_type()?;
        if self.advance_if(self.kind() == Tok::Local) {
            return Ok(Operand::Other);
        }
        let constant = self.constant(ty)?;
        Ok(constant.signed().map_or_else(|| symbol_in(&constant), Operand::Integer))
    }

    /// Steps over `!kind !node` pairs, and gives the `!dbg` node among them.
    pub(super) fn global_attachments(&mut self) -> Result<Option<NodeId>> {
        let mut debug = None;
        let is_definition = |p: &Self| p.lexer.peek().kind == Tok::Punct(b'=');
        while self.kind() == Tok::Metadata && !is_definition(self) {
            let kind = self.next();
            let node = self.metadata_node()?;
            debug = if kind.text == b"dbg" { Some(node) } else { debug };
        }
        Ok(debug)
    }
}

/// The symbol that a constant is, or is a cast of.
fn symbol_in<'a>(constant: &Constant) -> Operand<'a> {
    match &constant.form {
        Form::Symbol(symbol) => Operand::Symbol(*symbol),
        Form::Expression(crate::constant::Expression::Cast(_), operands) => symbol_in(&operands[0]),
        _ => Operand::Other,
    }
}
