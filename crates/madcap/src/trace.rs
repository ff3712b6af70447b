//! Looking inside a compilation: the IR after each pass, and the time that each takes.

use std::fmt::{self, Write};
use std::time::{Duration, Instant};

use madcap_ir::{Fault, Listing};
use madcap_opt::Editor;

use crate::{Diagnostic, Kernel};

#[derive(Clone, Debug)]
pub struct Trace {
    /// The passes after which to list each function, or `all`.
    pub print_after: Vec<String>,
    pub time_passes: bool,
    /// Whether to check the IR after each pass. On by default in debug builds.
    pub verify_each: bool,
    /// The kernels that were compiled.
    pub kernels: Vec<Kernel>,
    /// If [`crate::Options::report`] asks for them.
    pub multiply_adds: Vec<crate::MultiplyAdd>,
    /// Where portable floats may not be.
    pub warnings: Vec<Diagnostic>,
    target_op_name: Option<fn(u32) -> String>,
    listings: String,
    times: Vec<(&'static str, Duration)>,
    lap_start: Option<Instant>,
}

impl Default for Trace {
    fn default() -> Self {
        Self::new(Vec::new(), false, false)
    }
}

impl Trace {
    pub fn new(print_after: Vec<String>, time_passes: bool, verify_each: bool) -> Self {
        let verify_each = verify_each || cfg!(debug_assertions);
        Self {
            print_after,
            time_passes,
            verify_each,
            kernels: Vec::new(),
            multiply_adds: Vec::new(),
            warnings: Vec::new(),
            target_op_name: None,
            listings: String::new(),
            times: Vec::new(),
            lap_start: None,
        }
    }

    pub(crate) fn start(
        &mut self,
        passes: impl Iterator<Item = &'static str> + Clone,
        target_op_name: fn(u32) -> String,
    ) -> Result<(), Diagnostic> {
        self.target_op_name = Some(target_op_name);
        self.lap_start = self.time_passes.then(Instant::now);
        match self.print_after.iter().find(|name| *name != "all" && passes.clone().all(|pass| pass != *name)) {
            Some(name) => Err(Diagnostic::error(format!("unknown pass '{name}'")).suggest(name, passes)),
            None => Ok(()),
        }
    }

    /// Charges the time since the last lap to `name`.
    pub(crate) fn lap(&mut self, name: &'static str) {
        let Some(start) = self.lap_start else { return };
        match self.times.iter_mut().find(|(other, _)| *other == name) {
            Some((_, total)) => *total += start.elapsed(),
            None => self.times.push((name, start.elapsed())),
        }
        self.lap_start = Some(Instant::now());
    }

    pub(crate) fn after_pass(&mut self, name: &'static str, e: &Editor<'_>) -> Result<(), Fault> {
        self.lap(name);
        if self.print_after.iter().any(|wanted| wanted == name || wanted == "all")
            && let Some(target_op_name) = self.target_op_name
        {
            let _ = write!(self.listings, "; after {name}\n{}", Listing::new(e.module, &e.f, &target_op_name));
            self.lap("list");
        }
        if self.verify_each {
            let blame = |error: Diagnostic| error.note(format!("this is a fault in madcap's pass '{name}'"));
            madcap_ir::verify(e.module, &e.f).map_err(|fault| fault.map(blame))?;
            self.lap("verify");
        }
        Ok(())
    }
}

/// The listings, then the table of times.
impl fmt::Display for Trace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.listings)?;
        let total: Duration = self.times.iter().map(|(_, time)| *time).sum();
        for (name, time) in self.times.iter().chain(self.time_passes.then_some(&("total", total))) {
            let share = 100.0 * time.as_secs_f64() / total.as_secs_f64().max(f64::MIN_POSITIVE);
            writeln!(out, "{:10.3} ms {share:5.1}%  {name}", time.as_secs_f64() * 1e3)?;
        }
        Ok(())
    }
}
