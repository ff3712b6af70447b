//! What a compilation has to say about its arithmetic: the fate of each multiply-add, and where portable floats end.

mod caveats;
mod multiply_adds;

use madcap_ir::*;
use madcap_llvm::Input;

pub(crate) use self::multiply_adds::{Choices, Survey};
pub use self::multiply_adds::{MultiplyAdd, Reason};
use crate::{Contraction, Options, Trace};

/// Applies the portable rule if it is asked for. Also gives what the report, if that is, must know of the input.
pub(crate) fn settle<'a>(
    module: &mut Module,
    functions: &mut Vec<Function>,
    input: Input<'a>,
    options: &'a Options,
    trace: &mut Trace,
) -> Option<Survey<'a>> {
    let survey = options.report.then(|| Survey::of(functions, input, options));
    if options.contraction == Some(Contraction::Portable) {
        let left_apart;
        (*functions, left_apart) = madcap_opt::make_portable(module, std::mem::take(functions), options.may_fuse());
        let found =
            left_apart.into_iter().map(|origin| (origin, "a multiply-add that '+no-fma' leaves unfused".into()));
        trace.warnings.extend(caveats::warnings(module, input, found));
        trace.lap("portable");
    }
    survey
}

/// Warns of what is not portable, in the code that is left after the optimiser.
pub(crate) fn check(module: &Module, functions: &[Function], input: Input<'_>, options: &Options, trace: &mut Trace) {
    if options.contraction == Some(Contraction::Portable) {
        let found = functions.iter().flat_map(|f| {
            f.placed().filter_map(|value| Some((f.origin_of(value), caveats::caveat(module, f, value)?)))
        });
        trace.warnings.extend(caveats::warnings(module, input, found));
    }
}

/// Finds many places in one input without scanning it for each.
struct Places<'a> {
    source: Source<'a>,
    line_starts: Vec<usize>,
}

impl<'a> Places<'a> {
    fn new(source: Source<'a>) -> Self {
        let breaks = memchr::memchr_iter(b'\n', source.text).filter(|_| !source.is_bitcode());
        Self { source, line_starts: [0].into_iter().chain(breaks.map(|at| at + 1)).collect() }
    }

    fn in_input(&self, offset: u32) -> diagnostic::Location {
        let lines_before = self.line_starts.partition_point(|&start| start <= offset as usize) - 1;
        let start = self.line_starts[lines_before];
        let mut place = Source { text: &self.source.text[start..], ..self.source }.locate(offset as usize - start);
        place.line += lines_before;
        place
    }
}

/// The place in the user's program, if the input has line tables.
fn in_program(module: &Module, origin: Origin) -> Option<diagnostic::Location> {
    let SourceLine { file, line, column } = Some(module.lines[origin.line]).filter(|place| place.line > 0)?;
    let file = String::from_utf8_lossy(&module.files.get(file as usize)?.name).into_owned();
    Some(diagnostic::Location { file, line: line as usize, column: column as usize, source_line: String::new() })
}
