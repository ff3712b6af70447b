//! Compiles a module's functions one by one as they are asked for, or all beforehand on several threads.
//!
//! Either way their outcomes are taken in the same order, so the code and the first error are the same.

use std::sync::Mutex;
use std::thread;

use madcap_ir::{Function, Symbol};

use crate::Trace;

enum Slot<T> {
    Waiting(Function),
    Done(T),
}

pub struct Batch<T, F> {
    /// By symbol.
    slots: Vec<Option<Slot<T>>>,
    compile: F,
}

impl<T: Send, F: Fn(Function, &mut Trace) -> T + Sync> Batch<T, F> {
    pub fn new(mut functions: Vec<Function>, jobs: usize, trace: &Trace, compile: F) -> Self {
        let mut slots = Vec::new();
        slots.resize_with(functions.iter().map(|f| f.symbol.index() + 1).max().unwrap_or(0), || None);
        // Listings and times are those of one thread.
        let threads = if trace.time_passes || !trace.print_after.is_empty() { 1 } else { jobs.min(functions.len()) };
        if threads > 1 {
            // The largest go first, so that none is left to run alone at the end.
            functions.sort_by_key(Function::value_count);
            for (symbol, outcome) in in_parallel(std::mem::take(&mut functions), threads, trace, &compile) {
                slots[symbol.index()] = Some(Slot::Done(outcome));
            }
        }
        for f in functions {
            let at = f.symbol.index();
            slots[at] = Some(Slot::Waiting(f));
        }
        Self { slots, compile }
    }

    /// Nothing if the symbol has no body.
    pub fn take(&mut self, symbol: Symbol, trace: &mut Trace) -> Option<T> {
        Some(match self.slots.get_mut(symbol.index())?.take()? {
            Slot::Waiting(f) => (self.compile)(f, trace),
            Slot::Done(outcome) => outcome,
        })
    }
}

fn in_parallel<T: Send>(
    functions: Vec<Function>,
    threads: usize,
    trace: &Trace,
    compile: &(impl Fn(Function, &mut Trace) -> T + Sync),
) -> Vec<(Symbol, T)> {
    /// That of a main thread, so that what compiles on one thread compiles on several.
    const STACK_BYTES: usize = 8 << 20;
    let queue = Mutex::new(functions);
    let work = || {
        let (mut trace, next) = (trace.clone(), || queue.lock().ok()?.pop());
        std::iter::from_fn(next).map(|f| (f.symbol, compile(f, &mut trace))).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        // Where no more threads can be had, those that there are do the work.
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..threads).map_while(spawn).collect();
        let mut outcomes = work();
        for helper in helpers {
            outcomes.extend(helper.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload)));
        }
        outcomes
    })
}
