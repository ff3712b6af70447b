//! Reading inputs and writing outputs. The path `-` is standard input or output.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use madcap::{Diagnostic, Library, Source};

pub struct Input {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Input {
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let (name, bytes) = if is_standard_stream(path) {
            let mut bytes = Vec::new();
            ("<stdin>".to_owned(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (path.display().to_string(), fs::read(path))
        };
        let bytes = bytes.map_err(|error| Diagnostic::error(format!("cannot read '{name}': {error}")))?;
        Ok(Self { name, bytes })
    }

    pub fn source(&self) -> Source<'_> {
        Source::new(&self.name, &self.bytes)
    }
}

pub fn libraries(paths: &[PathBuf]) -> Result<Vec<Library>, Diagnostic> {
    paths.iter().map(|path| Input::read(path).and_then(|input| Library::new(input.name, input.bytes))).collect()
}

pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Writes a file whole or not at all.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    if is_standard_stream(path) {
        return print(bytes);
    }
    let written = match fs::metadata(path) {
        // A device or a pipe cannot be replaced by renaming.
        Ok(existing) if !existing.is_file() => fs::write(path, bytes),
        Ok(_) => fs::canonicalize(path).and_then(|target| replace(&target, bytes)),
        Err(_) => replace(path, bytes),
    };
    written.map_err(|error| Diagnostic::error(format!("cannot write '{}': {error}", path.display())))
}

pub fn print(bytes: impl AsRef<[u8]>) -> Result<(), Diagnostic> {
    let mut out = io::stdout().lock();
    out.write_all(bytes.as_ref())
        .and_then(|()| out.flush())
        .map_err(|error| Diagnostic::error(format!("cannot write to standard output: {error}")))
}

/// Writes a line to standard error. Unlike `eprintln!`, this does not panic when that is closed.
pub fn report(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let create = |temporary: &Path| fs::File::create_new(temporary);
    let mut file = tempfile::Builder::new().make_in(path.parent().unwrap_or(Path::new(".")), create)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
