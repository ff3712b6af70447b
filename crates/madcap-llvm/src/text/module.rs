//! The top level of a module: variables, aliases and the heads of functions.

use super::attributes::AttributeList;
use super::*;
use crate::constant::{Constant, MAX_DATA_BYTES};
use crate::metadata::NodeId;
use crate::symbols;

/// A function whose body has yet to be read.
pub struct Definition<'a> {
    pub symbol: Symbol,
    pub params: Vec<Option<Token<'a>>>,
    pub subprogram: Option<NodeId>,
    pub group_size: Option<NodeId>,
    /// From the opening brace to just past the closing one.
    pub body: std::ops::Range<u32>,
}

/// What has to wait until the whole top level is known.
#[derive(Default)]
struct Deferred<'a> {
    definitions: Vec<Definition<'a>>,
    groups: Vec<(Symbol, u64)>,
    /// Each variable with its stated alignment and its initialiser.
    variables: Vec<(Symbol, Option<Align>, Option<Constant>)>,
    aliases: Vec<(Symbol, Constant)>,
}

#[derive(Default)]
struct Qualifiers {
    linkage: Option<Linkage>,
    visibility: Visibility,
}

impl<'a> Parser<'a> {
    pub(super) fn top_level(&mut self) -> Result<Vec<Definition<'a>>> {
        let mut deferred = Deferred::default();
        loop {
            match self.kind() {
                Tok::End => return self.complete(deferred),
                Tok::Local => self.type_definition()?,
                Tok::Global => self.variable_or_alias(&mut deferred)?,
                Tok::Metadata => self.metadata_definition()?,
                Tok::Punct(b'^') => self.summary_entry()?,
                Tok::Word => self.keyword_entity(&mut deferred)?,
                _ => return Err(self.expected("a definition or a declaration")),
            }
        }
    }

    fn keyword_entity(&mut self, deferred: &mut Deferred<'a>) -> Result<()> {
        let keyword = self.next();
        match keyword.text {
            b"define" => self.function_head(true, deferred),
            b"declare" => self.function_head(false, deferred),
            b"attributes" => self.attribute_group(),
            b"source_filename" | b"target" => {
                if keyword.text == b"target" && !(self.eat_word("triple") || self.eat_word("datalayout")) {
                    return Err(self.expected("'triple' or 'datalayout'"));
                }
                self.expect(b'=')?;
                self.string().map(drop)
            }
            b"module" => {
                self.expect_word("asm")?;
                let line = self.string()?.unescaped();
                self.module.assembly.extend(line.iter().chain(b"\n"));
                Ok(())
            }
            b"uselistorder" | b"uselistorder_bb" => self.use_list_order(),
            [b'$', ..] => {
                self.advance_if(self.kind() == Tok::String);
                self.expect(b'=')?;
                self.expect_word("comdat")?;
                self.take(Tok::Word, "a selection kind").map(drop)
            }
            _ => Err(Fault::new(keyword.offset, "expected a definition or a declaration")
                .map(|error| error.suggest(&keyword.lossy(), ["define", "declare", "attributes", "target"]))),
        }
    }

    /// These only serve to make LLVM's own use lists reproducible.
    pub(super) fn use_list_order(&mut self) -> Result<()> {
        while !(self.next().kind == Tok::Punct(b',') && self.at(b'{') && self.lexer.peek().kind == Tok::Number) {
            if self.kind() == Tok::End {
                return Err(self.expected("a list of indices"));
            }
        }
        self.lexer.advance();
        self.list(b'}', |p| p.unsigned().map(drop))
    }

    /// `^0 = module: (...)`, for link-time optimisation.
    fn summary_entry(&mut self) -> Result<()> {
        self.lexer.advance();
        self.unsigned()?;
        self.expect(b'=')?;
        self.take(Tok::Label, "a kind of summary")?;
        if self.at(b'(') { self.skip_parentheses() } else { self.unsigned().map(drop) }
    }

    fn qualifiers(&mut self) -> Result<Qualifiers> {
        let mut qualifiers = Qualifiers::default();
        loop {
            match self.word() {
                b"private" | b"internal" => qualifiers.linkage = Some(Linkage::Internal),
                b"external" => qualifiers.linkage = Some(Linkage::External),
                b"linkonce" | b"linkonce_odr" => qualifiers.linkage = Some(Linkage::LinkOnce),
                b"weak" | b"weak_odr" => qualifiers.linkage = Some(Linkage::Weak),
                b"common" => qualifiers.linkage = Some(Linkage::Common),
                b"appending" => qualifiers.linkage = Some(Linkage::Appending),
                b"extern_weak" => qualifiers.linkage = Some(Linkage::ExternWeak),
                b"available_externally" => qualifiers.linkage = Some(Linkage::AvailableExternally),
                b"hidden" => qualifiers.visibility = Visibility::Hidden,
                b"protected" => qualifiers.visibility = Visibility::Protected,
                b"default" | b"dso_local" | b"dso_preemptable" | b"dllimport" | b"dllexport" => {}
                b"unnamed_addr" | b"local_unnamed_addr" => {}
                b"thread_local" => return Err(self.fault("GPUs have no thread-local variables")),
                _ => return Ok(qualifiers),
            }
            self.lexer.advance();
        }
    }

    /// Takes the name of a symbol that is being defined or declared.
    fn new_symbol(&mut self) -> Result<Symbol> {
        let token = self.lexer.token;
        if token.kind != Tok::Global {
            return Err(self.expected("a name such as '@f'"));
        }
        let item = self.symbol();
        if self.symbols.insert(token.name(), Mention { item, pending: None }).is_some_and(|old| old.pending.is_none()) {
            return Err(Fault::new(token.offset, format!("'@{}' is defined twice", token.name())));
        }
        self.module.symbols[item].offset = token.offset;
        Ok(item)
    }

    fn describe(&mut self, symbol: Symbol, qualifiers: Qualifiers, space: u32, kind: SymbolKind) {
        let data = &mut self.module.symbols[symbol];
        (data.linkage, data.visibility) = (qualifiers.linkage.unwrap_or_default(), qualifiers.visibility);
        (data.space, data.kind) = (space, kind);
    }

    fn variable_or_alias(&mut self, deferred: &mut Deferred<'a>) -> Result<()> {
        let symbol = self.new_symbol()?;
        self.expect(b'=')?;
        let qualifiers = self.qualifiers()?;
        if self.eat_word("alias") {
            let target = self.aliasee()?;
            self.describe(symbol, qualifiers, target.ty.space(), SymbolKind::Alias(symbol, 0));
            deferred.aliases.push((symbol, target));
            return self.trailing_properties().map(drop);
        }
        if self.word() == b"ifunc" {
            return Err(self.fault("GPUs have no 'ifunc'"));
        }
        let space = self.address_space()?.unwrap_or(0);
        let externally_initialized = self.eat_word("externally_initialized");
        let constant = self.eat_word("constant");
        if !constant && !self.eat_word("global") {
            return Err(self.expected("'global' or 'constant'"));
        }
        let ty = self.value_type()?;
        let is_declaration = matches!(qualifiers.linkage, Some(Linkage::External | Linkage::ExternWeak));
        let initializer = if is_declaration { None } else { Some(self.constant(ty)?) };
        let (align, section) = self.trailing_properties()?;
        let attributes = self.function_properties()?.attributes;
        let variable = Variable {
            ty,
            align: Align::BYTE,
            constant,
            externally_initialized,
            section,
            initializer: None,
            attributes,
        };
        self.describe(symbol, qualifiers, space, SymbolKind::Variable(variable));
        deferred.variables.push((symbol, align, initializer));
        Ok(())
    }

    fn aliasee(&mut self) -> Result<Constant> {
        self.type_or_function_type()?;
        self.expect(b',')?;
        if !matches!(self.word(), b"bitcast" | b"addrspacecast" | b"inttoptr" | b"getelementptr") {
            return self.typed_constant();
        }
        // An expression stands without its type, which is the last pointer type that it mentions.
        let start = self.offset();
        let is_element = self.next().text == b"getelementptr";
        self.flags(Flags::all());
        self.expect(b'(')?;
        if is_element {
            self.ty()?;
            self.expect(b',')?;
        } else {
            self.typed_constant()?;
            self.expect_word("to")?;
        }
        let ty = self.ty()?;
        self.lexer.seek(start);
        self.constant(ty)
    }

    /// The comma-separated properties after a variable. Gives its alignment and section.
    #[expect(clippy::type_complexity)]
    fn trailing_properties(&mut self) -> Result<(Option<Align>, Option<Box<[u8]>>)> {
        let (mut align, mut section) = (None, None);
        while self.eat(b',') {
            if self.kind() == Tok::Metadata {
                self.global_attachments()?;
                continue;
            }
            let property = self.take(Tok::Word, "a property such as 'align'")?;
            match property.text {
                b"align" => align = Some(self.alignment()?),
                b"section" => section = Some(self.string()?.unescaped().into()),
                b"partition" | b"code_model" => drop(self.string()?),
                b"comdat" => self.skip_parentheses()?,
                b"no_sanitize_address"
                | b"no_sanitize_hwaddress"
                | b"sanitize_address_dyninit"
                | b"sanitize_memtag" => {}
                _ => return Err(Fault::new(property.offset, "unknown property of a variable")),
            }
        }
        Ok((align, section))
    }

    fn function_head(&mut self, has_body: bool, deferred: &mut Deferred<'a>) -> Result<()> {
        self.global_attachments()?;
        let qualifiers = self.qualifiers()?;
        let mut signature = Signature { convention: self.convention()?, ..Signature::default() };
        self.param_attributes(&mut signature.result)?;
        signature.result.ty = self.ty()?;
        let symbol = self.new_symbol()?;
        let params = self.parameters(&mut signature)?;
        self.qualifiers()?;
        let space = self.address_space()?.unwrap_or(0);
        let list = self.function_properties()?;
        deferred.groups.extend(list.groups.iter().map(|&group| (symbol, group)));

        let prototype = Prototype { signature, attributes: list.attributes, has_body };
        self.describe(symbol, qualifiers, space, SymbolKind::Function(prototype));
        symbols::check_function(&self.module.symbols[symbol])?;
        if has_body {
            let [subprogram, group_size] = self.global_attachments()?;
            let start = self.offset();
            if !self.at(b'{') {
                return Err(self.expected("'{'"));
            }
            if self.lexer.skip_braces().is_none() {
                return Err(Fault::new(start, "this function's body has no end"));
            }
            deferred.definitions.push(Definition {
                symbol,
                params,
                subprogram,
                group_size,
                body: start..self.offset(),
            });
        }
        Ok(())
    }

    /// Adds the parameters to `signature`, and gives their names.
    fn parameters(&mut self, signature: &mut Signature) -> Result<Vec<Option<Token<'a>>>> {
        let mut names = Vec::new();
        self.expect(b'(')?;
        self.list(b')', |p| {
            if signature.variadic {
                return Err(p.fault("nothing may follow '...'"));
            }
            signature.variadic = p.eat_word("...");
            if !signature.variadic {
                let mut param = Param::of(p.value_type()?);
                p.param_attributes(&mut param)?;
                signature.params.push(param);
                names.push((p.kind() == Tok::Local).then(|| p.next()));
            }
            Ok(())
        })?;
        Ok(names)
    }

    fn function_properties(&mut self) -> Result<AttributeList> {
        let mut list = AttributeList::default();
        loop {
            self.function_attributes(&mut list)?;
            let skip: fn(&mut Self) -> Result<()> = match self.word() {
                b"section" | b"partition" | b"gc" => |p| p.string().map(drop),
                b"comdat" | b"prefalign" => Self::skip_parentheses,
                b"align" => |p| p.alignment().map(drop),
                b"prefix" | b"prologue" | b"personality" => |p| p.typed_constant().map(drop),
                _ => return Ok(list),
            };
            self.lexer.advance();
            skip(self)?;
        }
    }

    pub(super) fn check_all_defined(&self) -> Result<()> {
        if let Some((name, offset)) = first_undefined(&self.named_types) {
            return Err(Fault::new(offset, format!("type '%{name}' is not defined")));
        }
        if let Some((name, offset)) = first_undefined(&self.symbols) {
            let defined = self.symbols.iter().filter(|(_, mention)| mention.pending.is_none());
            let mut names: Vec<_> = defined.map(|(name, _)| format!("@{name}")).collect();
            names.sort();
            let fault = Fault::new(offset, format!("'@{name}' is not defined"));
            return Err(fault.map(|error| error.suggest(&format!("@{name}"), names)));
        }
        let undefined = first_undefined(&self.numbered_nodes);
        undefined.map_or(Ok(()), |(number, offset)| Err(Fault::new(offset, format!("'!{number}' is not defined"))))
    }

    fn complete(&mut self, mut deferred: Deferred<'a>) -> Result<Vec<Definition<'a>>> {
        self.check_all_defined()?;
        self.module.types.finish();
        for (symbol, group) in deferred.groups {
            if let (SymbolKind::Function(prototype), Some(group)) =
                (&mut self.module.symbols[symbol].kind, self.groups.get(&group))
            {
                prototype.attributes.traits |= group.traits;
                prototype.attributes.strings.extend_from_slice(&group.strings);
            }
        }
        self.metadata.apply(&mut self.module);
        for (symbol, constant) in &deferred.aliases {
            symbols::point_alias(&mut self.module, *symbol, constant)?;
        }
        deferred.aliases.iter().try_for_each(|(symbol, _)| symbols::flatten_alias(&mut self.module, *symbol))?;
        let mut budget = MAX_DATA_BYTES;
        for (symbol, align, constant) in deferred.variables {
            symbols::complete_variable(&mut self.module, symbol, align, constant.as_ref(), &mut budget)?;
        }
        let renumbered = symbols::put_in_order(&mut self.module);
        self.symbols.values_mut().for_each(|mention| mention.item = renumbered[mention.item]);
        deferred.definitions.iter_mut().for_each(|definition| definition.symbol = renumbered[definition.symbol]);
        self.module.symbols.iter().for_each(|(symbol, data)| self.callees.declare(symbol, &data.name));
        Ok(deferred.definitions)
    }
}
