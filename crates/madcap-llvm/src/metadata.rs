//! The metadata that gives source lines, hints and annotations, and what it means.

use std::borrow::Cow;
use std::ops::Range;

use madcap_ir::*;
use rustc_hash::FxHashMap;

use crate::MAX_NESTING;
use crate::annotations::annotate;
use crate::constant::{Constant, Expression, Form};

/// An index into [`Metadata::nodes`].
pub type NodeId = u32;

#[derive(Clone, Copy, Default)]
pub enum Operand<'a> {
    #[default]
    Other,
    Node(NodeId),
    /// As the input has it. [`Metadata::decode`] gives its bytes.
    String(&'a [u8]),
    Integer(i64),
    Symbol(Symbol),
}

impl Operand<'_> {
    /// The number or the symbol that a constant is, or is a cast of.
    pub fn of(constant: &Constant) -> Self {
        match &constant.form {
            _ if let Some(number) = constant.signed() => Self::Integer(number),
            Form::Symbol(symbol) => Self::Symbol(*symbol),
            Form::Expression(Expression::Cast(_), operands) => Self::of(&operands[0]),
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Default)]
pub enum Node {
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
pub struct Place {
    pub line: u32,
    pub column: u32,
    pub scope: Option<NodeId>,
    pub file: Option<NodeId>,
    /// A compile unit that asks for no debug output.
    pub silent: bool,
}

/// The kinds of an instruction's or a function's metadata that matter, besides its location.
#[derive(Clone, Copy)]
pub enum Attachment {
    Loop,
    Access(Hints),
    GroupSize,
}

impl Attachment {
    #[inline]
    pub fn named(kind: &[u8]) -> Option<Self> {
        Some(match kind {
            b"llvm.loop" => Self::Loop,
            b"reqd_work_group_size" => Self::GroupSize,
            b"invariant.load" => Self::Access(Hints::INVARIANT),
            b"nontemporal" => Self::Access(Hints::NONTEMPORAL),
            b"amdgpu.no.fine.grained.memory" => Self::Access(Hints::COARSE_GRAINED),
            b"amdgpu.no.remote.memory" => Self::Access(Hints::ON_DEVICE),
            b"amdgpu.ignore.denormal.mode" => Self::Access(Hints::ANY_DENORMALS),
            _ => return None,
        })
    }
}

/// The named lists that [`Metadata::apply`] looks at.
pub const MEANINGFUL_LISTS: [&[u8]; 2] = [b"llvm.module.flags", b"nvvm.annotations"];

pub struct Metadata<'a> {
    pub nodes: Vec<Node>,
    pub named: Vec<(&'a [u8], NodeId)>,
    pub decode: fn(&[u8]) -> Cow<'_, [u8]>,
    operands: Vec<Operand<'a>>,
    /// By node, once it has been asked for.
    lines: Vec<LineId>,
    distinct_lines: FxHashMap<[u32; 3], LineId>,
    files: FxHashMap<NodeId, u32>,
}

impl<'a> Metadata<'a> {
    pub fn new(decode: fn(&[u8]) -> Cow<'_, [u8]>) -> Self {
        let (nodes, named, operands, lines, distinct_lines, files) = Default::default();
        Self { nodes, named, decode, operands, lines, distinct_lines, files }
    }

    pub fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() as NodeId - 1
    }

    pub fn new_tuple(&mut self, operands: &[Operand<'a>]) -> Node {
        let start = self.operands.len() as u32;
        self.operands.extend(operands);
        Node::Tuple(start..self.operands.len() as u32)
    }

    pub fn new_file(&mut self, name: Operand<'a>, directory: Operand<'a>) -> Node {
        self.operands.extend([name, directory]);
        Node::File(self.operands.len() as u32 - 2)
    }

    fn tuple(&self, operand: Operand<'_>) -> &[Operand<'a>] {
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

    fn unrolling(&self, hints: NodeId) -> Unroll {
        let asked = |&hint: &Operand<'_>| match self.tuple(hint) {
            [Operand::String(name), rest @ ..] => match (name.strip_prefix(b"llvm.loop.unroll."), rest) {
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

    /// Records what `node` says of the instruction that gave `result` in `block`.
    pub fn attach(&self, f: &mut Function, kind: Attachment, node: NodeId, block: Block, result: Value) {
        match kind {
            Attachment::Loop => f[block].unroll = self.unrolling(node),
            Attachment::GroupSize => {}
            Attachment::Access(hint) => {
                let op = &mut f[result].op;
                if let Some(access) = op.access() {
                    *op = op.with_access(Access { hints: access.hints | hint, ..access });
                }
            }
        }
    }

    /// Keeps `!reqd_work_group_size` as an attribute of the same name.
    pub fn require_group_size(&self, module: &mut Module, function: Symbol, node: NodeId) {
        if let (
            [Operand::Integer(x), Operand::Integer(y), Operand::Integer(z)],
            madcap_ir::SymbolKind::Function(prototype),
        ) = (self.tuple(Operand::Node(node)), &mut module.symbols[function].kind)
        {
            prototype.attributes.set("reqd_work_group_size", &format!("{x},{y},{z}"));
        }
    }

    /// An argument of type `metadata`. Only a string, or a tuple of one, has a meaning.
    pub fn argument(&self, module: &mut Module, f: &mut Function, operand: Operand<'a>) -> Value {
        let ((&[Operand::String(text)], _) | (_, Operand::String(text))) = (self.tuple(operand), operand) else {
            return f.undef(Type::OPAQUE);
        };
        module.strings.push((self.decode)(text).into());
        f.leaf(Op::constant(module.strings.len() as u64 - 1), Type::OPAQUE)
    }

    /// Whether a function with this `DISubprogram` is to have line tables.
    pub fn wants_lines(&self, subprogram: NodeId) -> bool {
        !self.scopes(subprogram).any(|place| place.silent)
    }

    pub fn line(&mut self, module: &mut Module, id: NodeId) -> LineId {
        if self.lines.len() <= id as usize {
            self.lines.resize(self.nodes.len(), LineId::default());
        }
        if self.lines[id as usize] == LineId::default()
            && let Some(Place { line, column, .. }) = self.place(id)
        {
            self.lines[id as usize] = self.line_in(module, id, line, column);
        }
        self.lines[id as usize]
    }

    /// A line of the file that holds `scope`.
    pub fn line_in(&mut self, module: &mut Module, scope: NodeId, line: u32, column: u32) -> LineId {
        let file = self.scopes(scope).find_map(|place| place.file);
        let Some(file) = file.and_then(|file| self.file(module, file)) else { return LineId::default() };
        let add = || module.lines.push(SourceLine { file, line, column });
        *self.distinct_lines.entry([file, line, column]).or_insert_with(add)
    }

    fn file(&mut self, module: &mut Module, id: NodeId) -> Option<u32> {
        let Node::File(start) = self.nodes[id as usize] else { return None };
        let text = |index: u32| match self.operands[index as usize] {
            Operand::String(text) => (self.decode)(text).into(),
            _ => Box::default(),
        };
        Some(*self.files.entry(id).or_insert_with(|| {
            module.files.push(SourceFile { name: text(start), directory: text(start + 1) });
            module.files.len() as u32 - 1
        }))
    }

    /// Moves module flags and `nvvm.annotations` to where the IR keeps them.
    pub fn apply(&self, module: &mut Module) {
        let [flags, annotations] = MEANINGFUL_LISTS;
        let lossy = |text| String::from_utf8_lossy(&(self.decode)(text)).into_owned();
        for flag in self.listed(flags) {
            if let [_, Operand::String(name), Operand::Integer(value)] = flag {
                module.flags.push((lossy(name), *value));
            }
        }
        for entry in self.listed(annotations) {
            let [Operand::Symbol(symbol), pairs @ ..] = entry else { continue };
            for pair in pairs.chunks(2) {
                let [Operand::String(key), values] = pair else { continue };
                for value in self.tuple(*values).iter().chain([values]) {
                    if let Operand::Integer(value) = value {
                        annotate(&mut module.symbols[*symbol], &lossy(key), *value as u64);
                    }
                }
            }
        }
    }
}
