//! Metadata. All of it is checked, and what has a meaning is kept.

use super::*;
use crate::metadata::{Attachment, Node, NodeId, Operand, Place};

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
        if self.numbered_nodes.insert(number, Mention { item: id, pending: None }).is_some_and(|m| m.pending.is_none())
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
        let assume = || Mention { item: self.metadata.add(Node::Other), pending: Some(offset) };
        self.numbered_nodes.entry(number).or_insert_with(assume).item
    }

    /// Takes `, !dbg !12` at the end of a line, if that node exists.
    #[inline]
    pub(super) fn known_location(&mut self) -> Option<NodeId> {
        let (number, rest) = phrases::location(self.lexer.here())?;
        let node = match self.recent_location {
            Some((recent, node)) if recent == number => node,
            _ => self.numbered_nodes.get(&number.into())?.item,
        };
        self.recent_location = Some((number, node));
        self.lexer.resume(rest);
        Some(node)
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
            return Ok(self.metadata.new_tuple(&operands));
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
        Ok(if kind.text == b"DIFile" { self.metadata.new_file(path[0], path[1]) } else { Node::Place(place) })
    }

    /// The value of a field of a debug node.
    fn field_value(&mut self) -> Result<Operand<'a>> {
        match self.kind() {
            Tok::String => Ok(Operand::String(self.next().text)),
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
            return Ok(Operand::String(self.next().text));
        }
        if self.kind() == Tok::Metadata || self.word() == b"distinct" {
            return self.metadata_node().map(Operand::Node);
        }
        let ty = self.value_type()?;
        if self.advance_if(self.kind() == Tok::Local) {
            return Ok(Operand::Other);
        }
        Ok(Operand::of(&self.constant(ty)?))
    }

    /// Steps over `!kind !node` pairs, and gives the `!dbg` and `!reqd_work_group_size` nodes among them.
    pub(super) fn global_attachments(&mut self) -> Result<[Option<NodeId>; 2]> {
        let (mut debug, mut group_size) = (None, None);
        let is_definition = |p: &Self| p.lexer.peek().kind == Tok::Punct(b'=');
        while self.kind() == Tok::Metadata && !is_definition(self) {
            let kind = self.next();
            let node = self.metadata_node()?;
            debug = if kind.text == b"dbg" { Some(node) } else { debug };
            group_size =
                if let Some(Attachment::GroupSize) = Attachment::named(kind.text) { Some(node) } else { group_size };
        }
        Ok([debug, group_size])
    }
}
