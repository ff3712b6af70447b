//! The IR interpreter: the reference for every pass.
//!
//! Each thread runs alone until it needs others ([`thread`], [`block`]). A step is one instruction of one thread.

mod access;
mod block;
mod intrinsic;
mod lane;
mod load;
mod number;
mod order;
mod plan;
mod rearrange;
mod thread;

use std::rc::Rc;

use madcap_ir::{Convention, Diagnostic, Function, Module, Op, Source, Symbol};
use rustc_hash::FxHashMap;

use self::intrinsic::Intrinsic;
use self::plan::Plan;
use self::thread::Thread;
use crate::address_map::AddressMap;
use crate::fault::{Fault, Site};
use crate::launch::{Check, Launch, Run};
use crate::memory::Word;
use crate::runtime::Runtime;

/// Whose address spaces and intrinsics a module uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

#[derive(Clone, Copy)]
struct Target {
    vendor: Vendor,
    wave_size: usize,
}

impl Target {
    fn of(module: &Module, kernel: &Function, vendor: Vendor) -> Self {
        let attribute =
            |key| module.prototype(kernel.symbol).and_then(|kernel| kernel.attributes.get(key)).unwrap_or("");
        let has = |feature| attribute("target-features").split(',').any(|given| given == feature);
        let prefers_32 = has("+wavefrontsize32") || attribute("target-cpu").starts_with("gfx1");
        let is_64 = vendor == Vendor::Amd && (has("+wavefrontsize64") || !prefers_32);
        Self { vendor, wave_size: if is_64 { 64 } else { 32 } }
    }
}

/// Where an AMD kernel reads about its launch.
#[derive(Default)]
struct Dispatch {
    hidden_arguments: u64,
    packet: u64,
}

/// What the threads of a launch share.
struct Machine<'a> {
    module: &'a Module,
    target: Target,
    launch: &'a Launch,
    checks_undefined: bool,
    memory: AddressMap,
    runtime: Runtime,
    dispatch: Dispatch,
    /// Every function in the order of their addresses, with its plan if it has a body.
    callees: Vec<(Symbol, Option<&'a Plan<'a>>)>,
    slot_name: Rc<str>,
    block: [u32; 3],
    steps: u64,
    live_words: usize,
    scratch: Vec<Word>,
}

/// `source` is what the module was read from.
pub fn run(
    source: Source<'_>,
    module: &Module,
    functions: &[Function],
    vendor: Vendor,
    run: &mut Run,
) -> Result<(), Diagnostic> {
    let launch = &run.launch.clone();
    launch.validate()?;
    let is_kernel = |function: &Function| {
        module.prototype(function.symbol).is_some_and(|own| own.signature.convention == Convention::Kernel)
    };
    let names: Vec<_> = functions.iter().map(|function| module.symbols[function.symbol].display_name()).collect();
    let kernel = launch.choose_kernel(
        (0..functions.len()).filter(|&index| is_kernel(&functions[index])).map(|index| (&*names[index], index)),
    )?;
    let target = Target::of(module, &functions[kernel], vendor);

    let mut machine = Machine::new(module, target, launch);
    let buffers = run.upload(&mut machine.memory.global)?;
    let arguments = machine.load_arguments(&functions[kernel], run, &buffers)?;
    let addresses = machine.load_symbols(source)?;
    let keeps_in_step = needs_lanes_in_step(module, functions, target);
    let plan = |function| {
        Plan::new(module, function, target, keeps_in_step, |symbol| addresses.get(&symbol).copied().unwrap_or(0))
    };
    let plans = functions.iter().map(plan).collect::<Result<Vec<_>, _>>()?;
    let plan_of: FxHashMap<_, _> = plans.iter().map(|plan| (plan.function.symbol, plan)).collect();
    machine.callees.iter_mut().for_each(|(symbol, plan)| *plan = plan_of.get(symbol).copied());

    let outcome = launch.blocks().try_for_each(|block| {
        machine.block = block;
        machine.memory.start_block();
        let threads =
            (0..launch.threads_in_block()).map(|number| machine.start_thread(&plans[kernel], &arguments, number));
        let mut threads = threads.collect::<Result<Vec<_>, _>>()?;
        block::run(&mut machine, &mut threads)
            .map_err(|(fault, thread)| machine.report(fault, &threads[thread], source, &names[kernel]))
    });
    (run.steps, run.printed) = (machine.steps, machine.runtime.printed);
    run.download(&mut machine.memory.global, &buffers);
    outcome
}

fn needs_lanes_in_step(module: &Module, functions: &[Function], target: Target) -> bool {
    let ops = functions.iter().flat_map(|function| function.placed().map(|value| function[value].op));
    let called: rustc_hash::FxHashSet<_> =
        ops.filter_map(|op| if let Op::Intrinsic(symbol) = op { Some(symbol) } else { None }).collect();
    called
        .into_iter()
        .filter_map(|symbol| Intrinsic::of(module, symbol, target))
        .any(|intrinsic| intrinsic.needs_lanes_in_step())
}

impl<'a> Machine<'a> {
    fn new(module: &'a Module, target: Target, launch: &'a Launch) -> Self {
        Self {
            module,
            target,
            launch,
            checks_undefined: launch.checks(Check::Undefined),
            memory: AddressMap::new(launch, module.types.layout.pointer_bits(0) as usize / 8),
            runtime: Runtime::default(),
            dispatch: Dispatch::default(),
            callees: Vec::new(),
            slot_name: "alloca".into(),
            block: [0; 3],
            steps: 0,
            live_words: 0,
            scratch: Vec::new(),
        }
    }

    fn report(&self, fault: Fault, thread: &Thread<'_>, source: Source<'_>, kernel: &str) -> Diagnostic {
        let (function, value) = (thread.frame.plan.function, thread.frame.current());
        let origin = function.origin_of(value);
        let line = Some(self.module.lines[origin.line]).filter(|line| line.line != 0);
        let site = Site {
            kernel,
            block: self.block,
            thread: self.launch.thread_id(thread.number),
            instruction: match function[value].op {
                Op::Intrinsic(symbol) => self.module.symbols[symbol].display_name().into_owned(),
                op => op.name().to_owned(),
            },
            function: &self.module.symbols[function.symbol].display_name(),
            source_line: line.and_then(|at| {
                let file = String::from_utf8_lossy(&self.module.files.get(at.file as usize)?.name);
                Some(format!("{file}:{}:{}", at.line, at.column))
            }),
        };
        fault.report(site).at(source.locate(origin.offset as usize))
    }
}
