//! LLVM's command-line syntax, in which `-x=y`, `-x y`, `--x=y` and `--x y` all mean the same.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;

use madcap::Diagnostic;

#[derive(Clone, Copy)]
pub enum Takes {
    /// On when named, or set with `=true` or `=false`.
    Switch,
    /// A value after `=` or in the next argument. The string names it in the help.
    Value(&'static str),
    /// A value that may also be joined to the name, as in `-O3` and `-Idir`.
    Joined(&'static str),
}

pub struct Flag {
    pub name: &'static str,
    pub takes: Takes,
    /// Empty for a flag that is accepted and has no effect.
    pub help: &'static str,
}

pub const fn flag(name: &'static str, takes: Takes, help: &'static str) -> Flag {
    Flag { name, takes, help }
}

pub struct Arguments {
    /// `-` when none is given.
    pub input: PathBuf,
    given: Vec<(&'static str, OsString)>,
}

impl Arguments {
    pub fn parse(flags: &[Flag], arguments: impl IntoIterator<Item = OsString>) -> Result<Self, Diagnostic> {
        let mut input: Option<PathBuf> = None;
        let mut given = Vec::new();
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let text = argument.to_string_lossy();
            if text != "-" && text.starts_with('-') {
                let (flag, value) = find(flags, &text)?;
                given.push((flag.name, value_of(flag, value, &mut arguments)?));
            } else if let Some(first) = input.replace(PathBuf::from(&argument)) {
                return Err(Diagnostic::error(format!("more than one input: '{}' and '{text}'", first.display())));
            }
        }
        Ok(Self { input: input.unwrap_or_else(|| "-".into()), given })
    }

    fn raw(&self, name: &'static str) -> impl Iterator<Item = &OsString> {
        self.given.iter().filter(move |(flag, _)| *flag == name).map(|(_, value)| value)
    }

    /// Every value of a flag, in order.
    pub fn values(&self, name: &'static str) -> impl Iterator<Item = String> {
        self.raw(name).map(|value| value.to_string_lossy().into_owned())
    }

    /// The last value of a flag.
    pub fn value(&self, name: &'static str) -> Option<String> {
        self.values(name).last()
    }

    pub fn path(&self, name: &'static str) -> Option<PathBuf> {
        self.raw(name).last().map(PathBuf::from)
    }

    pub fn switch(&self, name: &'static str) -> Option<bool> {
        self.raw(name).last().map(|value| value == "true")
    }

    pub fn is_on(&self, name: &'static str) -> bool {
        self.switch(name) == Some(true)
    }

    /// What a flag chose, if it was given.
    pub fn choice<T: Copy>(&self, name: &'static str, choices: &[(&str, T)]) -> Result<Option<T>, Diagnostic> {
        let chosen = |value: String| {
            choices.iter().find(|choice| choice.0 == value).map(|choice| choice.1).ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
                Diagnostic::error(format!("'-{name}' takes one of {}, not '{value}'", names.join(", ")))
            })
        };
        self.value(name).map(chosen).transpose()
    }

    /// The answer to `-help` or `-version`, if that is what was asked.
    pub fn answer(&self, introduction: &str, flags: &[Flag]) -> Option<String> {
        if self.is_on("help") || self.is_on("h") {
            return Some(help(introduction, flags));
        }
        self.is_on("version").then(|| concat!("madcap ", env!("CARGO_PKG_VERSION"), "\n").into())
    }
}

fn find<'f, 't>(flags: &'f [Flag], argument: &'t str) -> Result<(&'f Flag, Option<&'t str>), Diagnostic> {
    let bare = argument.strip_prefix("--").unwrap_or(&argument[1..]);
    let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
    let exact = flags.iter().find(|flag| flag.name == name).map(|flag| (flag, value));
    let joined = || {
        let mut joinable = flags.iter().filter(|flag| matches!(flag.takes, Takes::Joined(_)));
        joinable.find_map(|flag| Some((flag, Some(bare.strip_prefix(flag.name)?))))
    };
    exact.or_else(joined).ok_or_else(|| {
        Diagnostic::error(format!("unknown flag '{argument}'"))
            .suggest(&format!("-{name}"), flags.iter().map(|flag| format!("-{}", flag.name)))
    })
}

fn value_of(
    flag: &Flag,
    attached: Option<&str>,
    rest: &mut impl Iterator<Item = OsString>,
) -> Result<OsString, Diagnostic> {
    let name = flag.name;
    match (flag.takes, attached) {
        (Takes::Switch, None | Some("1" | "true" | "True" | "TRUE")) => Ok("true".into()),
        (Takes::Switch, Some("0" | "false" | "False" | "FALSE")) => Ok("false".into()),
        (Takes::Switch, Some(other)) => Err(Diagnostic::error(format!("'-{name}' takes true or false, not '{other}'"))),
        (_, Some(value)) => Ok(value.into()),
        (_, None) => rest.next().ok_or_else(|| Diagnostic::error(format!("'-{name}' needs a value"))),
    }
}

/// The text of `--help`: `introduction`, then the flags.
fn help(introduction: &str, flags: &[Flag]) -> String {
    let mut text = format!("{introduction}\n\nFlags (-x=y, -x y and --x=y are the same):\n");
    for flag in flags.iter().filter(|flag| !flag.help.is_empty()) {
        let usage = match flag.takes {
            Takes::Switch => format!("-{}", flag.name),
            Takes::Value(value) => format!("-{}={value}", flag.name),
            Takes::Joined(value) => format!("-{}{value}", flag.name),
        };
        let _ = writeln!(text, "  {usage:32}{}", flag.help);
    }
    let ignored: Vec<_> = flags.iter().filter(|flag| flag.help.is_empty()).map(|flag| flag.name).collect();
    if !ignored.is_empty() {
        text.push_str("\nAccepted, with no effect:\n");
    }
    for names in ignored.chunks(4) {
        let _ = writeln!(text, "  -{}", names.join(" -"));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLAGS: &[Flag] =
        &[flag("mcpu", Takes::Value("GPU"), "GPU"), flag("O", Takes::Joined("N"), ""), flag("x", Takes::Switch, "")];

    fn parse(line: &str) -> Result<Arguments, Diagnostic> {
        Arguments::parse(FLAGS, line.split_whitespace().map(OsString::from))
    }

    #[test]
    fn every_spelling_gives_the_same_value() {
        for line in ["-mcpu=a", "-mcpu a", "--mcpu=a", "--mcpu a", "-mcpu=b -mcpu=a"] {
            assert_eq!(parse(line).unwrap().value("mcpu").unwrap(), "a", "{line}");
        }
        for line in ["-O2", "-O=2", "-O 2"] {
            assert_eq!(parse(line).unwrap().value("O").unwrap(), "2", "{line}");
        }
    }

    #[test]
    fn a_switch_leaves_the_next_argument_alone() {
        let arguments = parse("-x in.ll").unwrap();
        assert!(arguments.is_on("x"));
        assert_eq!(arguments.input, PathBuf::from("in.ll"));
        assert_eq!(parse("-x=0").unwrap().switch("x"), Some(false));
    }

    #[test]
    fn mistakes_are_explained() {
        let error = |line| parse(line).err().unwrap().to_string();
        assert_eq!(error("-mcpy=a"), "error: unknown flag '-mcpy=a'\nnote: did you mean '-mcpu'?");
        assert_eq!(error("-mcpu"), "error: '-mcpu' needs a value");
        assert_eq!(error("a b"), "error: more than one input: 'a' and 'b'");
    }
}
