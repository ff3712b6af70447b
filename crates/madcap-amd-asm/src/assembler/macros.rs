//! Macros, repetitions and included files: everything that makes more text to read.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use madcap_ir::diagnostic::Source;
use rustc_hash::{FxHashMap, FxHashSet};

use super::conditionals::skip_block;
use super::limits::{GROWTH_LIMIT, LEAST_COST, TEXT_LIMIT};
use super::source::{Buffer, Origin, Site};
use super::{Assembler, Stop};
use crate::cursor::{Cursor, Parsed, ensure, is_name_byte, lossy, problem};
use crate::expression::operator_at;

struct Parameter {
    name: Vec<u8>,
    default: Vec<u8>,
    required: bool,
    takes_rest: bool,
}

pub struct Macro<'s> {
    parameters: Vec<Parameter>,
    body: Body<'s>,
    uses: Cell<u64>,
}

/// Lines of a buffer.
struct Body<'s> {
    site: Site<'s>,
    end: usize,
    origin: Origin,
}

#[derive(Default)]
pub struct Macros<'s> {
    by_name: FxHashMap<Vec<u8>, Rc<Macro<'s>>>,
    /// The calls and includes that led to the text being read.
    callers: Vec<(Site<'s>, &'static str)>,
    calls: u64,
    files_read: FxHashSet<PathBuf>,
    /// `.altmacro`.
    alternate: bool,
}

impl<'s> Macros<'s> {
    #[inline]
    pub fn named(&self, name: &[u8]) -> Option<Rc<Macro<'s>>> {
        if self.by_name.is_empty() { None } else { self.by_name.get(name).cloned() }
    }

    pub fn depth(&self) -> usize {
        self.callers.len()
    }

    /// A note for each of the innermost callers, and for the outermost.
    pub fn backtrace(&self) -> impl Iterator<Item = String> {
        let shown =
            self.callers.iter().rev().enumerate().filter(|(index, _)| *index < 5 || index + 1 == self.callers.len());
        shown.map(|(_, (site, how))| {
            let (file, line) = site.file_and_line();
            format!("{how} at {file}:{line}")
        })
    }

    /// The body with its parameters replaced. `count` is the value of `\+`. Stops past the limit on growth.
    fn substitute(&self, body: &[u8], names: &[&[u8]], arguments: &[Cow<[u8]>], count: u64) -> Vec<u8> {
        let mut out = Vec::with_capacity(body.len() + 64);
        let mut cursor = Cursor { text: body, at: 0 };
        let argument = |word: &[u8]| names.iter().position(|name| *name == word).map(|index| &*arguments[index]);
        let bare_names = self.alternate && !names.is_empty();
        while out.len() <= body.len() + GROWTH_LIMIT {
            let rest = cursor.rest();
            let next = if bare_names {
                rest.iter().position(|&byte| byte == b'\\' || is_name_byte(byte))
            } else {
                memchr::memchr(b'\\', rest)
            };
            out.extend_from_slice(&rest[..next.unwrap_or(rest.len())]);
            let Some(next) = next else { break };
            let escaped = rest[next] == b'\\';
            cursor.at += next + usize::from(escaped);
            let word = cursor.peek_word();
            match (cursor.rest(), argument(word)) {
                ([b'@', ..], _) => out.extend(self.calls.to_string().bytes()),
                ([b'+', ..], _) => out.extend(count.to_string().bytes()),
                ([b'(', b')', ..], _) => cursor.at += 1,
                (_, found) => {
                    out.extend_from_slice(found.unwrap_or(&rest[next..][..word.len() + usize::from(escaped)]));
                    cursor.at += word.len();
                    cursor.at += usize::from(self.alternate && (found.is_some() || escaped) && cursor.peek() == b'&');
                    continue;
                }
            }
            cursor.at += 1;
        }
        out
    }
}

impl<'s> Assembler<'s> {
    pub(super) fn macro_directive(&mut self, name: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<bool> {
        match name {
            b".macro" => self.define_macro(cursor, start)?,
            b".purgem" => {
                ensure(self.macros.by_name.remove(&*cursor.name()?).is_some(), start, "the macro is not defined")?
            }
            b".rept" | b".rep" | b".irp" | b".irpc" => self.repeat(name, cursor, start)?,
            b".exitm" => {
                ensure(
                    self.macros.callers.iter().any(|caller| caller.1 != INCLUDED),
                    start,
                    "'.exitm' is not in a macro",
                )?;
                self.stop = Some(Stop::Macro);
            }
            b".endm" | b".endmacro" | b".endr" => {
                return Err(problem(start, format!("'{}' ends nothing", lossy(name))));
            }
            b".altmacro" | b".noaltmacro" => self.macros.alternate = name == b".altmacro",
            b".macros_on" | b".macros_off" => {}
            b".include" => {
                let (path, bytes) = self.read_file(cursor)?;
                cursor.expect_end()?;
                let text = Source::new("", &bytes).text.to_vec();
                let name = path.display().to_string();
                self.spent.input += if self.macros.files_read.insert(path) { text.len() } else { 0 };
                self.enter(Buffer::file(&name, text.into()), None, start, INCLUDED)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn read_file(&mut self, cursor: &mut Cursor) -> Parsed<(PathBuf, Vec<u8>)> {
        let (at, name) = (cursor.at, lossy(&cursor.string()?).into_owned());
        let folders = [Path::new("")].into_iter().chain(self.options.include_paths.iter().map(PathBuf::as_path));
        let path = folders.map(|folder| folder.join(&name)).find(|path| path.is_file());
        let path = path.ok_or_else(|| problem(at, format!("could not find include file '{name}'")))?;
        let unreadable = |error| problem(at, format!("cannot read '{}': {error}", path.display()));
        self.require(path.metadata().map_err(unreadable)?.len() <= TEXT_LIMIT, at, "the file is larger than 1 GiB")?;
        let bytes = std::fs::read(&path).map_err(unreadable)?;
        Ok((path, bytes))
    }

    /// Assembles a buffer, or a part of it, on behalf of the statement at `at`.
    fn enter(
        &mut self,
        buffer: Rc<Buffer<'s>>,
        part: Option<Range<usize>>,
        at: usize,
        how: &'static str,
    ) -> Parsed<()> {
        let range = part.unwrap_or(0..buffer.text.len());
        self.spend_text((range.len() as u64).max(LEAST_COST), at)?;
        self.macros.callers.push((self.site(at), how));
        let conditions = self.conditions.len();
        self.run(buffer, range);
        self.macros.callers.pop();
        if self.stop == Some(Stop::Macro) {
            self.conditions.truncate(conditions);
        }
        Ok(())
    }

    /// The lines up to the directive that ends the block, which is read too.
    fn body(&mut self, cursor: &mut Cursor, start: usize, opens: &[&str], ends: &[&str]) -> Parsed<Body<'s>> {
        let among = |words: &[&str], word: &[u8]| words.iter().any(|known| known.as_bytes() == word);
        let mut first = *cursor;
        first.next_line();
        let end = skip_block(cursor, |word| among(opens, word), |word| among(ends, word), |word| among(ends, word));
        cursor.word();
        let end = end.ok_or_else(|| problem(start, format!("no matching '{}'", ends[0])))?;
        let site = self.site(first.at);
        Ok(Body { origin: site.origin(), site, end })
    }

    fn define_macro(&mut self, cursor: &mut Cursor, start: usize) -> Parsed<()> {
        let header = self.macro_header(cursor);
        let body = self.body(cursor, start, &[".macro"], &[".endm", ".endmacro"])?;
        let (name, parameters) = header?;
        if self.macros.by_name.contains_key(&name) {
            return Err(problem(start, format!("macro '{}' is already defined", lossy(&name))));
        }
        self.macros.by_name.insert(name, Rc::new(Macro { parameters, body, uses: Cell::new(0) }));
        Ok(())
    }

    fn macro_header(&mut self, cursor: &mut Cursor) -> Parsed<(Vec<u8>, Vec<Parameter>)> {
        let (name, mut parameters) = (cursor.name()?.into_owned(), Vec::<Parameter>::new());
        cursor.eat(b',');
        while !cursor.at_end() {
            let (at, name) = (cursor.at, cursor.name()?.into_owned());
            ensure(parameters.len() < 1000, at, "a macro can have at most 1,000 parameters")?;
            ensure(
                parameters.iter().all(|other| other.name != name),
                at,
                "the macro already has a parameter of this name",
            )?;
            ensure(parameters.last().is_none_or(|last| !last.takes_rest), at, "a vararg parameter must be the last")?;
            let qualifier = if cursor.eat(b':') { cursor.word() } else { b"" };
            ensure(matches!(qualifier, b"" | b"req" | b"vararg"), at, "expected the qualifier 'req' or 'vararg'")?;
            let default = if cursor.eat(b'=') { argument(cursor)?.into_owned() } else { Vec::new() };
            parameters.push(Parameter {
                name,
                default,
                required: qualifier == b"req",
                takes_rest: qualifier == b"vararg",
            });
            cursor.eat(b',');
        }
        Ok((name, parameters))
    }

    /// An argument, which with `.altmacro` may be `%expression` or `<text>`.
    fn any_argument<'t>(&mut self, cursor: &mut Cursor<'t>) -> Parsed<Cow<'t, [u8]>> {
        if self.macros.alternate && cursor.eat(b'%') {
            return Ok(self.symbols.absolute(cursor)?.to_string().into_bytes().into());
        } else if self.macros.alternate && cursor.peek() == b'<' {
            let (mut text, mut length) = (Vec::new(), 1);
            while !matches!(cursor.peek_ahead(length), b'>' | b'\n') {
                length += usize::from(cursor.peek_ahead(length) == b'!');
                text.push(cursor.peek_ahead(length));
                length += 1;
            }
            if cursor.peek_ahead(length) == b'>' {
                cursor.advance(length + 1);
                return Ok(text.into());
            }
        }
        argument(cursor)
    }

    pub(super) fn call(&mut self, definition: &Macro<'s>, cursor: &mut Cursor, start: usize) -> Parsed<()> {
        let parameters = &definition.parameters;
        self.spend_text(8 * parameters.len() as u64, start)?;
        let mut arguments = vec![Cow::default(); parameters.len()];
        let (mut position, mut named) = (0, false);
        while !cursor.at_end() {
            let (at, mut ahead) = (cursor.at, *cursor);
            let word = ahead.word();
            let index =
                if !word.is_empty() && !word[0].is_ascii_digit() && ahead.peek() == b'=' && ahead.peek_ahead(1) != b'='
                {
                    (*cursor, named) = (Cursor::new(ahead.text, ahead.at + 1), true);
                    let index = parameters.iter().position(|parameter| parameter.name == word);
                    index.ok_or_else(|| problem(at, format!("the macro has no parameter '{}'", lossy(word))))?
                } else {
                    ensure(!named, at, "cannot mix positional and keyword arguments")?;
                    ensure(position < parameters.len() || parameters.is_empty(), at, "too many positional arguments")?;
                    position
                };
            let value = match parameters.get(index) {
                Some(parameter) if !parameter.takes_rest => self.any_argument(cursor)?,
                _ => cursor.skip_to_end().into(),
            };
            arguments.get_mut(index).into_iter().zip([value]).for_each(|(argument, value)| *argument = value);
            position += 1;
            cursor.eat(b',');
        }
        for (argument, parameter) in arguments.iter_mut().zip(parameters).filter(|(argument, _)| argument.is_empty()) {
            if parameter.required {
                return Err(problem(
                    start,
                    format!("missing value for required parameter '{}'", lossy(&parameter.name)),
                ));
            }
            *argument = Cow::Borrowed(&parameter.default);
        }
        let names: Vec<_> = parameters.iter().map(|parameter| &parameter.name[..]).collect();
        let expansion = self.expand(
            &definition.body,
            &names,
            &arguments,
            definition.uses.replace(definition.uses.get() + 1),
            start,
        )?;
        self.macros.calls += 1;
        self.enter(expansion, None, start, "in the macro called")?;
        self.stop = self.stop.filter(|&stop| stop != Stop::Macro);
        Ok(())
    }

    fn expand(
        &mut self,
        body: &Body<'s>,
        names: &[&[u8]],
        arguments: &[Cow<[u8]>],
        count: u64,
        at: usize,
    ) -> Parsed<Rc<Buffer<'s>>> {
        let lines = &body.site.buffer.text[body.site.at..body.end];
        let text = self.macros.substitute(lines, names, arguments, count);
        self.require(
            text.len() <= lines.len() + GROWTH_LIMIT,
            at,
            "the arguments add more than 64 MiB to one expansion",
        )?;
        Ok(Buffer::expansion(body.origin.clone(), text))
    }

    /// The count of a repetition, its parameter and that one's values.
    fn repeat_header<'t>(&mut self, directive: &[u8], cursor: &mut Cursor<'t>) -> Parsed<Repetition<'t>> {
        if directive.starts_with(b".rep") {
            let count = self.symbols.absolute_in(cursor, 0..=i64::MAX, "count")?;
            return cursor.expect_end().map(|()| (count as u64, None, Vec::new()));
        }
        let (parameter, mut values) = (cursor.name()?, Vec::new());
        cursor.expect(b',')?;
        while !cursor.at_end() {
            values.push(self.any_argument(cursor)?);
            cursor.eat(b',');
        }
        if directive == b".irpc" {
            values = values.concat().into_iter().map(|byte| vec![byte].into()).collect();
        }
        Ok((values.len() as u64, Some(parameter), values))
    }

    fn repeat(&mut self, directive: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<()> {
        let header = self.repeat_header(directive, cursor);
        let body = self.body(cursor, start, &[".rept", ".rep", ".irp", ".irpc"], &[".endr"])?;
        let (count, parameter, values) = header?;
        let lines = body.site.at..body.end;
        let whole = count.saturating_mul((lines.len() as u64).max(LEAST_COST));
        if whole > TEXT_LIMIT {
            return self.spend_text(whole, start);
        }
        let fixed =
            parameter.is_none() && memchr::memmem::find(&body.site.buffer.text[lines.clone()], b"\\+").is_none();
        for index in (0..count).take_while(|_| !lines.is_empty()) {
            if fixed {
                self.enter(body.site.buffer.clone(), Some(lines.clone()), start, REPEATED)?;
            } else {
                let expansion = self.expand(
                    &body,
                    parameter.as_deref().as_slice(),
                    values.get(index as usize..).unwrap_or_default(),
                    index,
                    start,
                )?;
                self.enter(expansion, None, start, REPEATED)?;
            }
            if self.stop.is_some() {
                break;
            }
        }
        self.stop = self.stop.filter(|&stop| stop != Stop::Macro);
        Ok(())
    }
}

const INCLUDED: &str = "in the file included";
const REPEATED: &str = "in the repetition";

type Repetition<'t> = (u64, Option<Cow<'t, [u8]>>, Vec<Cow<'t, [u8]>>);

/// An argument ends at a comma or a blank, except in parentheses and around an operator. Strings lose their quotes.
fn argument<'t>(cursor: &mut Cursor<'t>) -> Parsed<Cow<'t, [u8]>> {
    let (start, mut ahead) = (cursor.at, *cursor);
    let word = ahead.word();
    if ahead.at_end() || ahead.peek() == b',' {
        *cursor = ahead;
        return Ok(word.into());
    }
    let (mut text, mut depth) = (Vec::new(), 0u32);
    while !cursor.at_end() && (depth > 0 || cursor.peek() != b',') {
        if depth == 0 {
            let before = cursor.at;
            cursor.skip_blanks();
            if let Some(length) = operator_at(cursor)
                .map(|found| found.1)
                .filter(|_| cursor.peek() != b'%')
                .or((cursor.peek() == b'~').then_some(1))
            {
                text.extend_from_slice(&cursor.rest()[..length]);
                cursor.advance(length);
                continue;
            } else if cursor.at > before {
                break;
            }
        }
        match cursor.peek() {
            b'"' => text.extend_from_slice(cursor.raw_string().ok_or_else(|| problem(start, "unterminated string"))?),
            byte => {
                depth = (depth + u32::from(byte == b'(')).saturating_sub((byte == b')').into());
                text.push(byte);
                cursor.at += 1;
            }
        }
    }
    cursor.skip_blanks();
    ensure(depth == 0, start, "unbalanced parentheses in macro argument").map(|()| text.into())
}
