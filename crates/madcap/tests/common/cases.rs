//! The inputs in `tests/files`. Each starts with `; target: TRIPLE GPU FLAGS...`.

use std::path::{Path, PathBuf};

use madcap::{Contraction, Diagnostic, Options, Source, Trace};

pub struct Case {
    pub path: PathBuf,
    pub text: Vec<u8>,
    pub options: Options,
    /// The pass after which the IR is wanted instead of the code.
    pub print_after: Option<String>,
}

pub fn all() -> Vec<Case> {
    let entries = |folder: &Path| folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    let folders = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files"));
    let mut paths: Vec<_> = folders.iter().flat_map(|folder| entries(folder)).collect();
    paths.sort();
    paths
        .into_iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "ll"))
        .map(Case::read)
        .collect()
}

impl Case {
    fn read(path: PathBuf) -> Self {
        let text = std::fs::read_to_string(&path).unwrap();
        let mut words = text.lines().next().and_then(|line| line.strip_prefix("; target:")).unwrap().split_whitespace();
        let mut options =
            Options { triple: words.next().map(Into::into), gpu: words.next().map(Into::into), ..Options::default() };
        options.optimize_ir = false;
        let mut print_after = None;
        for word in words {
            match word.split_once('=').unwrap_or((word, "")) {
                ("-O0", _) => options.level = 0,
                ("-optimize", _) => options.optimize_ir = true,
                ("-mattr", list) => options.features.extend(list.split(',').map(Into::into)),
                ("-fp-contract", "off") => options.contraction = Some(Contraction::Off),
                ("-fp-contract", "fast") => options.contraction = Some(Contraction::Fast),
                ("-print-after", pass) => print_after = Some(pass.into()),
                _ => panic!("{}: unknown flag {word}", path.display()),
            }
        }
        Self { path, text: text.into(), options, print_after }
    }

    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    /// The code, or the listing that the case asks for.
    pub fn compile(&self, text: &[u8]) -> Result<String, Diagnostic> {
        let mut trace = Trace::new(self.print_after.iter().cloned().collect(), false, true);
        let code = madcap::compile_traced(Source::new(self.name(), text), &self.options, &mut trace);
        match &self.print_after {
            Some(pass) if pass == "read" && !trace.to_string().is_empty() || code.is_ok() => Ok(trace.to_string()),
            _ => code.map(|code| String::from_utf8_lossy(&code).into_owned()),
        }
    }
}
