//! The top level of a module: variables, aliases and the heads of functions.

use super::attributes::AttributeList;
use super::metadata::NodeId;
use super::*;
use crate::constant::{Constant, MAX_DATA_BYTES};

/// A function whose body has yet to be read.
pub struct Definition<'a> {
    pub symbol: Symbol,
    pub params: Vec<Option<Token<'a>>>,
    pub subprogram: Option<NodeId>,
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

        let fault = |message| Err(Fault::new(self.module.symbols[symbol].offset, message));
        if signature.convention == Convention::Kernel && (signature.result.ty != Type::VOID || signature.variadic) {
            return fault("a kernel must return void and take a fixed number of parameters");
        }
        if has_body && self.module.symbols[symbol].name.starts_with(b"llvm.") {
            return fault("an intrinsic cannot be defined");
        }
        self.generics[symbol] = Generic::named(&self.module.symbols[symbol].name);
        let prototype = Prototype { signature, attributes: list.attributes, has_body };
        self.describe(symbol, qualifiers, space, SymbolKind::Function(prototype));
        if has_body {
            let subprogram = self.global_attachments()?;
            let start = self.offset();
            if !self.at(b'{') {
                return Err(self.expected("'{'"));
            }
            if self.lexer.skip_braces().is_none() {
                return Err(Fault::new(start, "this function's body has no end"));
            }
            deferred.definitions.push(Definition { symbol, params, subprogram, body: start..self.offset() });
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
        self.metadata.check_all_defined()
    }

    fn complete(&mut self, deferred: Deferred<'a>) -> Result<Vec<Definition<'a>>> {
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
        self.resolve_aliases(&deferred.aliases)?;
        let mut budget = MAX_DATA_BYTES;
        for (symbol, align, constant) in deferred.variables {
            if let Some(constant) = constant.as_ref().filter(|constant| !self.module.types.is_sized(constant.ty)) {
                return Err(Fault::new(constant.offset, "this variable's type has no size"));
            }
            let initializer = constant.map(|constant| constant.to_initializer(&self.module, budget)).transpose()?;
            budget -= initializer.as_ref().map_or(0, |initializer| initializer.bytes.len() as u64);
            if let SymbolKind::Variable(variable) = &mut self.module.symbols[symbol].kind {
                variable.align = align.unwrap_or(Align::of(self.module.types.align(variable.ty)));
                variable.initializer = initializer;
            }
        }
        Ok(deferred.definitions)
    }

    fn resolve_aliases(&mut self, aliases: &[(Symbol, Constant)]) -> Result<()> {
        for (symbol, constant) in aliases {
            let address = constant.address(&self.module)?;
            let target = address.symbol.ok_or_else(|| Fault::new(constant.offset, "an alias must name a symbol"))?;
            self.module.symbols[*symbol].kind = SymbolKind::Alias(target, address.addend);
        }
        for (symbol, constant) in aliases {
            let (mut target, mut offset, mut steps) = (*symbol, 0i64, 0);
            while let SymbolKind::Alias(next, addend) = self.module.symbols[target].kind {
                (target, offset, steps) = (next, offset.wrapping_add(addend), steps + 1);
                if steps > MAX_NESTING {
                    return Err(Fault::new(constant.offset, "this alias leads round in a circle"));
                }
            }
            self.module.symbols[*symbol].kind = SymbolKind::Alias(target, offset);
        }
        Ok(())
    }
}
