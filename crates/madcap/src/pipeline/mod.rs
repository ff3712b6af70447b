//! The passes of each back end, in order. `docs/architecture.md` says why each is where it is.

#[cfg(feature = "amd")]
pub mod amd;
mod batch;
mod optimizer;
#[cfg(feature = "ptx")]
pub mod ptx;

use madcap_ir::Fault;
use madcap_opt::Editor;

use self::batch::Batch;
use crate::{Options, Trace};

/// `C` is the back end's view of the function.
enum Run<C> {
    Shared(fn(&mut Editor<'_>)),
    /// Gives whether it changed anything, in which case the function is cleaned up.
    Changing(fn(&mut Editor<'_>) -> bool),
    Own(fn(&mut Editor<'_>, &C)),
    Fallible(fn(&mut Editor<'_>, &C) -> Result<(), Fault>),
}

#[derive(Clone, Copy)]
enum When {
    Always,
    Optimizing,
    /// At -O2 and above, for the passes that trade size for speed.
    Growing,
    /// Only for IR that the optimiser has had. Other IR has had `opt`'s own.
    AfterOptimizer,
}

type Pass<C> = (&'static str, When, Run<C>);

fn names<C>(passes: &[Pass<C>]) -> impl Iterator<Item = &'static str> + Clone {
    ["read"].into_iter().chain(optimizer::names()).chain(passes.iter().map(|(name, ..)| *name))
}

/// The name under which a function is listed as a back end gets it.
fn first_name(options: &Options) -> &'static str {
    if options.optimizes_ir() { optimizer::LAST } else { "read" }
}

fn run<C>(passes: &[Pass<C>], e: &mut Editor<'_>, cx: &C, options: &Options, trace: &mut Trace) -> Result<(), Fault> {
    let is_due = |when| match when {
        When::Always => true,
        When::Optimizing => options.level > 0,
        When::Growing => options.level > 1,
        When::AfterOptimizer => options.optimizes_ir(),
    };
    for (name, _, run) in passes.iter().filter(|(_, when, _)| is_due(*when)) {
        match run {
            Run::Shared(run) => run(e),
            Run::Changing(run) => {
                if run(e) {
                    trace.lap(name);
                    optimizer::clean_up(e);
                    trace.lap("clean-up");
                }
            }
            Run::Own(run) => run(e, cx),
            Run::Fallible(run) => run(e, cx)?,
        }
        if e.is_too_large() {
            let name = e.module.symbols[e.f.symbol].display_name();
            let message = format!("'@{name}' expands to more than the limit of {} instructions", Editor::MAX_VALUES);
            return Err(Fault::new(e.f.origin.offset, message));
        }
        trace.after_pass(name, e)?;
    }
    Ok(())
}
