//! Reads a PTX module: directives, declarations and the shape of instructions. What an opcode means is decided later.

mod operands;

use madcap_ir::{Diagnostic, Source};

use super::lexer::{Kind, Lexer, Token};
use super::syntax::{
    Function, Initial, Instruction, Literal, MODULE_SCOPE, Meaning, Module, Scope, SourceLine, Storage, Variable,
};
use super::types::Type;

type Result<T> = std::result::Result<T, Diagnostic>;

const DEEPEST_NESTING: usize = 100;

pub fn parse(source: Source<'_>) -> Result<Module<'_>> {
    let mut lexer = Lexer::new(source);
    let token = lexer.next()?;
    // Addresses have 32 bits unless the module says otherwise.
    let module = Module { pointer_size: 4, scopes: vec![Scope::default()], ..Module::default() };
    let mut parser = Parser { source, lexer, token, module, scope: MODULE_SCOPE, depth: 0, source_line: None };
    if token.text != ".version" {
        return Err(parser.expected("'.version' at the start of a PTX module"));
    }
    while parser.token.kind != Kind::End {
        parser.module_item()?;
    }
    Ok(parser.module)
}

struct Parser<'a> {
    source: Source<'a>,
    lexer: Lexer<'a>,
    token: Token<'a>,
    module: Module<'a>,
    scope: usize,
    depth: usize,
    source_line: Option<SourceLine>,
}

fn storage_named(directive: &str) -> Option<Storage> {
    Some(match directive {
        ".reg" => Storage::Register,
        ".param" => Storage::Parameter,
        ".local" => Storage::Local,
        ".shared" => Storage::Shared,
        ".const" => Storage::Constant,
        ".global" => Storage::Global,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Result<Token<'a>> {
        Ok(std::mem::replace(&mut self.token, self.lexer.next()?))
    }

    fn eat(&mut self, text: &str) -> Result<bool> {
        let is_there = self.token.text == text;
        if is_there {
            self.advance()?;
        }
        Ok(is_there)
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.source.error(self.token.offset, message)
    }

    fn expected(&self, what: &str) -> Diagnostic {
        match self.token.kind {
            Kind::End => self.error(format!("expected {what}, found the end of the file")),
            _ => self.error(format!("expected {what}, found '{:.80}'", self.token.text)),
        }
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text)? { Ok(()) } else { Err(self.expected(&format!("'{text}'"))) }
    }

    fn take(&mut self, kind: Kind, what: &str) -> Result<&'a str> {
        if self.token.kind == kind { Ok(self.advance()?.text) } else { Err(self.expected(what)) }
    }

    fn name(&mut self) -> Result<&'a str> {
        self.take(Kind::Word, "a name")
    }

    fn skip_past(&mut self, text: &str) -> Result<()> {
        while self.token.kind != Kind::End && self.token.text != text {
            self.advance()?;
        }
        self.expect(text)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == DEEPEST_NESTING {
            return Err(self.error(format!("brackets nest more than {DEEPEST_NESTING} deep")));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.scope, self.module.scopes.len());
        self.module.scopes.push(Scope { parent: Some(outer), ..Scope::default() });
        let result = self.nested(parse);
        self.scope = outer;
        result
    }

    /// One or more items, with commas between them.
    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",")? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items, up to and past `close`.
    fn list<T>(&mut self, close: &str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = if self.token.text == close { Vec::new() } else { self.nested(|parser| parser.separated(item))? };
        self.expect(close)?;
        Ok(items)
    }

    fn define(&mut self, name: &'a str, offset: usize, meaning: Meaning<'a>) -> Result<()> {
        match self.module.scopes[self.scope].names.insert(name, meaning) {
            Some(Meaning::Variable(earlier)) if self.module.variables[earlier].is_extern => Ok(()),
            Some(_) if name != "_" => Err(self.source.error(offset, format!("'{name}' is defined twice"))),
            _ => Ok(()),
        }
    }

    fn module_item(&mut self) -> Result<()> {
        if self.eat(".version")? {
            self.take(Kind::Number, "a version")?;
        } else if self.eat(".target")? {
            self.separated(Self::name)?;
        } else if self.eat(".address_size")? {
            self.module.pointer_size = match self.token.text {
                "32" => 4,
                "64" => 8,
                _ => return Err(self.expected("32 or 64")),
            };
            self.advance()?;
        } else if self.eat(".alias")? {
            let alias = self.name()?;
            self.expect(",")?;
            let target = self.name()?;
            self.module.scopes[MODULE_SCOPE].names.insert(alias, Meaning::Alias(target));
            self.expect(";")?;
        } else if self.eat(".section")? {
            self.skip_past("}")?;
        } else if !self.annotation()? {
            let is_extern = self.linkage()?;
            match self.token.text {
                ".entry" | ".func" => self.function()?,
                _ => self.declaration(is_extern)?,
            }
        }
        Ok(())
    }

    /// Says whether it is `.extern`.
    fn linkage(&mut self) -> Result<bool> {
        let is_linkage = matches!(self.token.text, ".extern" | ".visible" | ".weak" | ".common");
        Ok(is_linkage && self.advance()?.text == ".extern")
    }

    /// A directive that may stand inside or outside a function, if one is next.
    fn annotation(&mut self) -> Result<bool> {
        if self.eat(".pragma")? {
            self.skip_past(";")?;
        } else if self.eat(".file")? {
            let index = self.unsigned()?;
            while self.token.kind == Kind::String {
                let path = self.advance()?.text;
                self.module.files.insert(index, path.trim_matches('"'));
            }
            while self.eat(",")? {
                self.unsigned()?;
            }
        } else if self.eat(".loc")? {
            let (file, line, column) = (self.unsigned()?, self.unsigned()?, self.unsigned()?);
            self.source_line = Some(SourceLine { file, line, column });
            while self.eat(",")? {
                if self.name()? == "function_name" {
                    self.advance()?;
                    self.displacement()?;
                }
                while self.token.kind == Kind::Number {
                    self.advance()?;
                }
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn function(&mut self) -> Result<()> {
        let is_kernel = self.advance()?.text == ".entry";
        self.attribute()?;
        let function = self.scoped(|parser| {
            let results = parser.parameters()?;
            let (offset, name) = (parser.token.offset, parser.name()?);
            let parameters = parser.parameters()?;
            let mut function = Function { name, offset, is_kernel, results, parameters, ..Function::default() };
            parser.function_directives(&mut function)?;
            parser.source_line = None;
            if !parser.eat(";")? {
                parser.block(function.body.insert(Vec::new()))?;
            }
            Ok(function)
        })?;
        match self.module.scopes[MODULE_SCOPE].names.get(function.name) {
            Some(Meaning::Function(_) | Meaning::Alias(_)) if function.body.is_none() => {}
            Some(&Meaning::Function(index)) if self.module.functions[index].body.is_none() => {
                self.module.functions[index] = function;
            }
            _ => {
                self.define(function.name, function.offset, Meaning::Function(self.module.functions.len()))?;
                self.module.functions.push(function);
            }
        }
        Ok(())
    }

    fn parameters(&mut self) -> Result<Vec<usize>> {
        if !self.eat("(")? {
            return Ok(Vec::new());
        }
        self.list(")", |parser| {
            let template = parser.variable_type(false)?;
            if !matches!(template.storage, Storage::Parameter | Storage::Register) {
                return Err(parser.source.error(template.offset, "a parameter is declared with '.param' or '.reg'"));
            }
            parser.variable(&template)
        })
    }

    fn function_directives(&mut self, function: &mut Function<'a>) -> Result<()> {
        while self.token.kind == Kind::Directive {
            if self.annotation()? {
                continue;
            }
            let directive = self.advance()?.text;
            let numbers = if self.token.kind == Kind::Number { self.separated(Self::unsigned)? } else { Vec::new() };
            let shape = Some([0, 1, 2].map(|axis| numbers.get(axis).copied().unwrap_or(1)));
            match directive {
                ".reqntid" => function.required_block = shape,
                ".maxntid" => function.largest_block = shape,
                ".reqnctapercluster" if shape != Some([1; 3]) => function.needs_clusters = true,
                _ => {}
            }
        }
        Ok(())
    }

    fn block(&mut self, body: &mut Vec<Instruction<'a>>) -> Result<()> {
        self.expect("{")?;
        while !self.eat("}")? {
            if self.token.text == "{" {
                self.scoped(|parser| parser.block(body))?;
            } else if self.token.kind != Kind::Directive {
                self.statement(body)?;
            } else if !self.annotation()? {
                let is_extern = self.linkage()?;
                self.declaration(is_extern)?;
            }
        }
        Ok(())
    }

    /// A label or an instruction.
    fn statement(&mut self, body: &mut Vec<Instruction<'a>>) -> Result<()> {
        if self.eat(";")? {
            return Ok(());
        }
        let start = self.token.offset;
        let guard = if self.eat("@")? { Some(self.guard()?) } else { None };
        let mut opcode = self.take(Kind::Word, "an instruction")?.to_owned();
        if guard.is_none() && self.eat(":")? {
            let label = str::from_utf8(&self.source.text[start..start + opcode.len()]).unwrap_or_default();
            let meaning = self.labelled(body.len())?;
            return self.define(label, start, meaning);
        }
        // Inline assembly sometimes has blanks between the modifiers.
        while self.token.kind == Kind::Directive {
            opcode.push_str(self.advance()?.text);
        }
        let is_call = opcode.split('.').next() == Some("call");
        let operands = if self.token.text == ";" { Vec::new() } else { self.separated(|p| p.operand(is_call))? };
        let span = start..self.token.offset;
        body.push(Instruction { span, scope: self.scope, source_line: self.source_line, guard, opcode, operands });
        self.expect(";")
    }

    fn labelled(&mut self, next_instruction: usize) -> Result<Meaning<'a>> {
        if self.eat(".branchtargets")? {
            return Ok(Meaning::BranchTargets(self.list(";", Self::name)?));
        }
        if self.eat(".callprototype")? || self.eat(".calltargets")? {
            self.skip_past(";")?;
            return Ok(Meaning::CallHint);
        }
        Ok(Meaning::Label(next_instruction))
    }

    fn attribute(&mut self) -> Result<()> {
        if self.eat(".attribute")? {
            self.skip_past(")")?;
            self.eat(")")?;
        }
        Ok(())
    }

    fn declaration(&mut self, is_extern: bool) -> Result<()> {
        let template = self.variable_type(is_extern)?;
        self.separated(|parser| parser.variable(&template))?;
        self.expect(";")
    }

    /// Everything in a declaration that comes before the names.
    fn variable_type(&mut self, is_extern: bool) -> Result<Variable<'a>> {
        let offset = self.token.offset;
        let storage = storage_named(self.token.text).ok_or_else(|| self.expected("a declaration"))?;
        self.advance()?;
        let (mut ty, mut vector_length, mut alignment, mut is_pointer) = (None, 1, None, false);
        self.attribute()?;
        while self.token.kind == Kind::Directive {
            let directive = self.advance()?;
            match directive.text {
                // After `.ptr`, the space and alignment are those of what is pointed to.
                ".align" if is_pointer => _ = self.unsigned()?,
                ".align" => alignment = Some(self.unsigned()?),
                ".ptr" => is_pointer = true,
                ".v2" => vector_length = 2,
                ".v4" => vector_length = 4,
                ".texref" | ".samplerref" | ".surfref" => ty = Some(Type::bits(64)),
                space if is_pointer && storage_named(space).is_some() => {}
                name => {
                    let unknown = || self.source.error(directive.offset, format!("unknown type '{name:.80}'"));
                    ty = Some(Type::named(&name[1..]).ok_or_else(unknown)?);
                }
            }
            self.attribute()?;
        }
        let ty = ty.ok_or_else(|| self.expected("a type"))?;
        let size = ty.size() as u64 * vector_length;
        let (alignment, initial) = (alignment.unwrap_or(size), Vec::new());
        Ok(Variable {
            name: "",
            offset,
            storage,
            ty,
            vector_length,
            is_array: false,
            size,
            alignment,
            is_extern,
            initial,
        })
    }

    fn variable(&mut self, template: &Variable<'a>) -> Result<usize> {
        let (offset, name, index) = (self.token.offset, self.name()?, self.module.variables.len());
        let mut variable = Variable { name, offset, initial: Vec::new(), ..*template };
        if self.eat("<")? {
            let count = self.unsigned()?;
            self.expect(">")?;
            self.module.scopes[self.scope].numbered.insert(name, (index, count));
        } else {
            self.define(name, offset, Meaning::Variable(index))?;
        }
        let mut extents = Vec::new();
        while self.eat("[")? {
            extents.push(if self.token.text == "]" { 0 } else { self.integer()? as u64 });
            self.expect("]")?;
        }
        variable.is_array = !extents.is_empty();
        extents.extend((variable.vector_length > 1).then_some(variable.vector_length));
        let mut elements = product(&extents);
        if self.eat("=")? {
            let end = self.initialiser(&mut variable.initial, &extents, 0)?;
            if elements == 0 {
                elements = end;
            } else if end > elements {
                return Err(self.source.error(offset, format!("'{name}' has more initial values than elements")));
            }
        }
        variable.size = elements.saturating_mul(variable.ty.size() as u64);
        self.module.variables.push(variable);
        Ok(index)
    }

    /// Reads the values of the elements from `start` on, and gives the index after them.
    fn initialiser(&mut self, values: &mut Vec<(u64, Initial<'a>)>, extents: &[u64], start: u64) -> Result<u64> {
        if !self.eat("{")? {
            values.push((start, self.initial_value()?));
            return Ok(start.saturating_add(1));
        }
        let mut next = start;
        self.list("}", |parser| {
            next = parser.initialiser(values, extents.get(1..).unwrap_or_default(), next)?;
            Ok(())
        })?;
        Ok(next.max(start.saturating_add(product(extents))))
    }

    fn initial_value(&mut self) -> Result<Initial<'a>> {
        if self.token.kind == Kind::Word {
            return self.initial_address(u64::MAX);
        }
        match self.expression()? {
            Literal::Integer(mask) if mask != 0 && self.eat("(")? => {
                let value = match self.token.kind {
                    Kind::Word => self.initial_address(mask as u64)?,
                    _ => Initial::Literal(Literal::Integer((self.integer()? & mask) >> mask.trailing_zeros())),
                };
                self.expect(")")?;
                Ok(value)
            }
            literal => Ok(Initial::Literal(literal)),
        }
    }

    fn initial_address(&mut self, mask: u64) -> Result<Initial<'a>> {
        let mut name = self.name()?;
        let is_generic = name == "generic" && self.eat("(")?;
        if is_generic {
            name = self.name()?;
            self.expect(")")?;
        }
        Ok(Initial::Address { name, offset: self.displacement()?, is_generic, mask })
    }
}

fn product(extents: &[u64]) -> u64 {
    extents.iter().fold(1, |product, &extent| extent.saturating_mul(product))
}
