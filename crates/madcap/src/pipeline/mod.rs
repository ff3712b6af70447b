//! The passes of each back end, in order. `docs/architecture.md` says why each is where it is.

pub mod amd;
pub mod ptx;

use madcap_ir::Fault;
use madcap_opt::Editor;

use crate::Trace;

/// `C` is the back end's view of the function.
enum Run<C> {
    Shared(fn(&mut Editor<'_>)),
    Own(fn(&mut Editor<'_>, &C)),
    Fallible(fn(&mut Editor<'_>, &C) -> Result<(), Fault>),
}

#[derive(PartialEq)]
enum When {
    Always,
    /// At -O1 and above.
    Optimizing,
}

type Pass<C> = (&'static str, When, Run<C>);

fn names<C>(passes: &[Pass<C>]) -> impl Iterator<Item = &'static str> + Clone {
    ["read"].into_iter().chain(passes.iter().map(|(name, ..)| *name))
}

fn run<C>(passes: &[Pass<C>], e: &mut Editor<'_>, cx: &C, level: u8, trace: &mut Trace) -> Result<(), Fault> {
    trace.after_pass("read", e)?;
    for (name, _, run) in passes.iter().filter(|(_, when, _)| *when == When::Always || level > 0) {
        match run {
            Run::Shared(run) => run(e),
            Run::Own(run) => run(e, cx),
            Run::Fallible(run) => run(e, cx)?,
        }
        trace.after_pass(name, e)?;
    }
    Ok(())
}
