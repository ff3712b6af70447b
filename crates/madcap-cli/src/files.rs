//! Reading inputs and writing outputs. The path `-` is standard input or output.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use madcap::{Diagnostic, Library, Source};
#[cfg(unix)]
use nix::sys::signal::{SigSet, SigmaskHow};

pub struct Input {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Input {
    /// Reads a module or a source file. A stream may never end, so this stops at the limit.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        Self::read_within(path, 1)
    }

    pub fn read_within(path: &Path, gibibytes: u64) -> Result<Self, Diagnostic> {
        let name = if is_standard_stream(path) { "<stdin>".to_owned() } else { path.display().to_string() };
        match contents(path, gibibytes << 30) {
            Ok(Some(bytes)) => Ok(Self { name, bytes }),
            Ok(None) => Err(Diagnostic::error(format!("'{name}' is larger than the limit of {gibibytes} GiB"))),
            Err(error) => Err(Diagnostic::error(format!("cannot read '{name}': {error}"))),
        }
    }

    pub fn source(&self) -> Source<'_> {
        Source::new(&self.name, &self.bytes)
    }
}

fn contents(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    if is_standard_stream(path) {
        io::stdin().take(limit + 1).read_to_end(&mut bytes)?;
    } else {
        let file = fs::File::open(path)?;
        let size = file.metadata()?.len();
        if size > limit {
            return Ok(None);
        }
        bytes.try_reserve_exact(size as usize)?;
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    Ok((bytes.len() as u64 <= limit).then_some(bytes))
}

pub fn libraries(paths: &[PathBuf]) -> Result<Vec<Library>, Diagnostic> {
    paths.iter().map(|path| Input::read(path).and_then(|input| Library::new(input.name, input.bytes))).collect()
}

pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Writes a file whole or not at all.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    write_all([(path, bytes)])
}

/// Writes each file beside its place, and moves them there once all are complete.
pub fn write_all<'a>(files: impl IntoIterator<Item = (&'a Path, impl AsRef<[u8]>)>) -> Result<(), Diagnostic> {
    let failure =
        |path: &Path, error: io::Error| Diagnostic::error(format!("cannot write '{}': {error}", path.display()));
    // A device or a pipe cannot be replaced by renaming, and may block.
    let is_stream = |path: &Path| is_standard_stream(path) || fs::metadata(path).is_ok_and(|found| !found.is_file());
    let (streams, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|(path, _)| is_stream(path));
    for (path, bytes) in streams {
        if is_standard_stream(path) {
            print(bytes)?
        } else {
            fs::write(path, bytes).map_err(|error| failure(path, error))?
        }
    }
    #[cfg(unix)]
    let _signals = HeldSignals::hold();
    let mut staged = Vec::new();
    for (path, bytes) in files {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        staged.push((stage(&target, bytes.as_ref()).map_err(|error| failure(path, error))?, target, path));
    }
    staged
        .into_iter()
        .try_for_each(|(file, target, path)| file.persist(target).map_err(|failed| failure(path, failed.error)))
}

fn stage(target: &Path, bytes: &[u8]) -> io::Result<tempfile::TempPath> {
    let create = |temporary: &Path| fs::File::create_new(temporary);
    let mut file = tempfile::Builder::new().make_in(target.parent().unwrap_or(Path::new(".")), create)?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file.into_temp_path())
}

/// Keeps a signal, such as Ctrl-C's or that of a limit on file sizes, waiting until no temporary file is left.
#[cfg(unix)]
struct HeldSignals(SigSet);

#[cfg(unix)]
impl HeldSignals {
    fn hold() -> Option<Self> {
        SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).ok().map(Self)
    }
}

#[cfg(unix)]
impl Drop for HeldSignals {
    fn drop(&mut self) {
        _ = self.0.thread_set_mask();
    }
}

pub fn print(bytes: impl AsRef<[u8]>) -> Result<(), Diagnostic> {
    let mut out = io::stdout().lock();
    out.write_all(bytes.as_ref()).and_then(|()| out.flush()).map_err(cannot_print)
}

pub fn cannot_print(error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write to standard output: {error}"))
}

/// Writes a line to standard error. Unlike `eprintln!`, this does not panic when that is closed.
pub fn report(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}
