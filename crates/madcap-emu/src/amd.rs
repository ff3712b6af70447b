//! The AMD emulator.
//!
//! A code object is loaded as the runtime loads it ([`code_object`], [`dispatch`]). An instruction becomes a
//! [`step::Step`] when it is first reached. Blocks run one after another ([`block`]), and their waves take turns
//! ([`wave`]). Every instruction takes effect at once: [`waits`] and [`hazards`] say where the hardware's would not.

mod block;
mod code_object;
mod control;
mod cross_lane;
mod descriptor;
mod dispatch;
mod hazards;
mod lines;
mod matrix;
mod memory;
mod metadata;
mod registers;
mod scalar;
mod step;
mod vector;
mod waits;
mod wave;

use madcap_amd_isa::Target;
use madcap_ir::{Diagnostic, Source};

use self::code_object::CodeObject;
use self::descriptor::Descriptor;
use self::dispatch::Dispatch;
use self::step::Program;
use self::wave::Wave;
use crate::fault::{Fault, Site};
use crate::launch::{Check, Launch, Run};
use crate::memory::Space;

/// Whether a file starts as a code object does.
pub fn is_code_object(source: Source<'_>) -> bool {
    source.text.starts_with(&object::elf::ELFMAG)
}

/// Refuses a code object that was built for another GPU.
pub fn check_gpu(source: Source<'_>, gpu: &str) -> Result<(), Diagnostic> {
    let (built, wanted) = (CodeObject::parse(source)?.target.gpu.name, Target::new(gpu, "")?.gpu.name);
    if built == wanted {
        Ok(())
    } else {
        Err(Diagnostic::error(format!("'{}' is for {built}, not {wanted}", source.name)))
    }
}

pub fn run(source: Source<'_>, run: &mut Run) -> Result<(), Diagnostic> {
    let launch = &run.launch.clone();
    launch.validate()?;
    let object = CodeObject::parse(source)?;
    let kernel = object.kernel(launch)?;
    let mut global = Space::global();
    let buffers = run.upload(&mut global)?;
    let dispatch = Dispatch::new(&kernel, run, &buffers, &mut global)?;
    object.load(&mut global)?;
    let program = Program::new(&object, &kernel, launch.checks(Check::Hazards));
    let mut machine = Machine {
        target: kernel.target,
        descriptor: kernel.descriptor,
        launch,
        checks: Checks::of(launch),
        lds: dispatch.lds.clone(),
        dispatch,
        global,
        results: Box::default(),
        steps: 0,
        last_step: 0,
    };
    let mut waves: Vec<_> = (0..launch.threads_in_block().div_ceil(kernel.target.wave_size() as usize))
        .map(|index| Wave::new(index, &machine))
        .collect();
    let outcome = launch.blocks().try_for_each(|block| {
        block::run(&mut machine, &program, &mut waves, block).map_err(|(wave, trap)| {
            let Wave { pc, first_thread, .. } = waves[wave];
            trap.fault.report(Site {
                kernel: kernel.name,
                block,
                thread: launch.thread_id((first_thread + trap.lane).min(launch.threads_in_block() - 1)),
                instruction: program.text(pc),
                function: &object.place(pc),
                source_line: lines::find(&object, pc),
            })
        })
    });
    run.steps = machine.steps;
    run.download(&mut machine.global, &buffers);
    outcome
}

/// What the waves of a launch share.
struct Machine<'a> {
    target: Target,
    descriptor: Descriptor,
    launch: &'a Launch,
    checks: Checks,
    dispatch: Dispatch,
    global: Space,
    lds: Space,
    /// Where the parts of a vector instruction keep their results until all have read their sources.
    results: Box<[vector::Results; 2]>,
    steps: u64,
    /// Where this block reaches the step limit.
    last_step: u64,
}

#[derive(Clone, Copy)]
struct Checks {
    alignment: bool,
    undefined: bool,
    barrier: bool,
    waits: bool,
    hazards: bool,
}

impl Checks {
    fn of(launch: &Launch) -> Self {
        Self {
            alignment: launch.checks(Check::Alignment),
            undefined: launch.checks(Check::Undefined),
            barrier: launch.checks(Check::Barrier),
            waits: launch.checks(Check::Waits),
            hazards: launch.checks(Check::Hazards),
        }
    }

    /// Fails if any of `lanes` holds an undefined value that `what` depends on.
    #[inline(always)]
    fn require_defined(self, lanes: u64, what: &str) -> Result<(), Trap> {
        if lanes != 0 && self.undefined { Err(Trap::first_of(Fault::undefined(what), lanes)) } else { Ok(()) }
    }
}

/// A fault on its way out of a wave, which stays at the instruction.
struct Trap {
    fault: Fault,
    lane: usize,
}

impl Trap {
    fn first_of(fault: Fault, lanes: u64) -> Self {
        Self { fault, lane: lanes.trailing_zeros() as usize % 64 }
    }
}

impl From<Fault> for Trap {
    fn from(fault: Fault) -> Self {
        Self { fault, lane: 0 }
    }
}
