//! What is to be compiled: a module, and the libraries that it may draw on.
//!
//! Offsets count on from the end of the module through each library in turn, so that an origin also names its file.

use std::fmt;
use std::sync::Arc;

use madcap_ir::{DataLayout, Diagnostic, Fault, Function, Module, Source};

use crate::{Header, MAX_INPUT_BYTES, Result, Unit, bitcode, link, text};

/// A device library, as bitcode or as text. Bitcode is indexed once, and clones share that.
#[derive(Clone)]
pub struct Library(Arc<Contents>);

struct Contents {
    name: String,
    bytes: Vec<u8>,
    header: Header,
    index: Option<bitcode::Index>,
}

impl Library {
    /// `name` is for diagnostics.
    pub fn new(name: impl Into<String>, bytes: Vec<u8>) -> std::result::Result<Self, Diagnostic> {
        let name = name.into();
        let source = Source::new(&name, &bytes);
        check_size(source.name, source.text.len())?;
        let index = source.is_bitcode().then(|| bitcode::Index::new(source.text)).transpose();
        let (index, header) = (index.map_err(|fault| fault.in_source(source))?, Header::of(source));
        Ok(Self(Arc::new(Contents { name, bytes, header, index })))
    }

    fn source(&self) -> Source<'_> {
        Source::new(&self.0.name, &self.0.bytes)
    }

    fn open(&self, layout: DataLayout) -> Result<Box<dyn Unit + '_>> {
        Ok(match &self.0.index {
            Some(index) => Box::new(bitcode::Reader::new(self.source().text, index, layout).into_library()?),
            None => Box::new(text::Reader::new(self.source().text, layout)?),
        })
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Library").field(&self.0.name).finish()
    }
}

fn check_size(name: &str, bytes: usize) -> std::result::Result<(), Diagnostic> {
    match bytes {
        0..=MAX_INPUT_BYTES => Ok(()),
        _ => Err(Diagnostic::error(format!("'{name}' is larger than the limit of 1 GiB"))),
    }
}

/// What the target decides about reading and linking.
pub struct Settings<'a> {
    /// Like `llc`, the reader lets this overrule the module's own `target datalayout`.
    pub layout: DataLayout,
    /// The value of a constant by which a library asks about the target, for when nothing defines it.
    pub control_constant: &'a dyn Fn(&Module, &[u8]) -> Option<u64>,
}

impl From<DataLayout> for Settings<'_> {
    fn from(layout: DataLayout) -> Self {
        Self { layout, control_constant: &|_, _| None }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub source: Source<'a>,
    pub libraries: &'a [Library],
}

impl Input<'_> {
    /// Reads and verifies the module, with all that it reaches in the libraries.
    pub fn read(&self, settings: &Settings<'_>) -> std::result::Result<(Module, Vec<Function>), Diagnostic> {
        check_size(self.source.name, self.sources().map(|source| source.text.len() + 1).sum::<usize>() - 1)?;
        self.read_and_link(settings).map_err(|fault| self.explain(fault))
    }

    /// Refuses a library whose triple starts with `foreign`.
    pub fn check_vendor(&self, foreign: &str, gpu: impl fmt::Display) -> std::result::Result<(), Diagnostic> {
        self.libraries.iter().try_for_each(|Library(library)| match &library.header.triple {
            Some(triple) if triple.starts_with(foreign) => {
                Err(Diagnostic::error(format!("'{}' is a library for '{triple}', not for {gpu}", library.name)))
            }
            _ => Ok(()),
        })
    }

    pub fn is_in_library(&self, offset: u32) -> bool {
        offset as usize > self.source.text.len()
    }

    fn read_and_link(&self, settings: &Settings<'_>) -> Result<(Module, Vec<Function>)> {
        let (bytes, layout) = (self.source.text, settings.layout.clone());
        let (mut module, mut functions) = match self.source.is_bitcode() {
            true => bitcode::Reader::new(bytes, &bitcode::Index::new(bytes)?, layout).read_all()?,
            false => text::Reader::new(bytes, layout)?.read_all()?,
        };
        if !self.libraries.is_empty() {
            let units = self.libraries.iter().zip(self.starts().skip(1)).map(|(library, start)| {
                Ok((library.open(settings.layout.clone()).map_err(link::shift(start))?, start))
            });
            link::link(&mut module, &mut functions, units.collect::<Result<_>>()?, settings)?;
        }
        Ok((module, functions))
    }

    fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        [self.source].into_iter().chain(self.libraries.iter().map(Library::source))
    }

    /// The offset of each source. The end of one is a place too, so the next starts after it.
    fn starts(&self) -> impl Iterator<Item = u32> {
        self.sources().scan(0, |next, source| Some(std::mem::replace(next, *next + source.text.len() as u32 + 1)))
    }

    /// Finds the file that a fault is in, and its line or, in bitcode, its function or variable.
    pub fn explain(&self, fault: Fault) -> Diagnostic {
        let offset = fault.offset();
        let holder = self.sources().zip(self.starts()).take_while(|&(_, start)| start <= offset).last();
        let (source, start) = holder.unwrap_or((self.source, 0));
        let diagnostic = fault.moved_to(offset - start).in_source(source);
        let index = source.is_bitcode().then(|| bitcode::Index::new(source.text).ok()).flatten();
        match index.as_ref().and_then(|index| index.name_at(offset - start)) {
            Some(name) => diagnostic.note(format!("in '@{}'", String::from_utf8_lossy(name))),
            None => diagnostic,
        }
    }
}
