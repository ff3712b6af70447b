//! The PTX emulator.
//!
//! The module is parsed ([`parser`]), its variables are placed ([`load`]), and each function becomes steps over
//! numbered registers ([`decode`]). Blocks then run one after another ([`block`]), a warp at a time ([`warp`]).

mod access;
mod block;
mod decode;
mod lexer;
mod load;
mod matrix;
mod parser;
mod program;
mod registers;
mod syntax;
mod types;
mod warp;

use madcap_ir::{Diagnostic, Source};

use self::access::Copies;
use self::program::{Lanes, Routine};
use self::syntax::Module;
use crate::address_map::AddressMap;
use crate::fault::{Fault, Site};
use crate::launch::{Check, Launch, Parameter, Run};
use crate::runtime::Runtime;

/// Whether a file starts as PTX does.
pub fn is_ptx(source: Source<'_>) -> bool {
    lexer::Lexer::new(source).next().is_ok_and(|token| token.text == ".version")
}

/// The name and parameters of the kernel that a launch runs.
pub fn signature(source: Source<'_>, launch: &Launch) -> Result<(String, Vec<Parameter>), Diagnostic> {
    let module = parser::parse(source)?;
    let kernel = &module.functions[choose_kernel(&module, launch)?];
    Ok((kernel.name.to_owned(), load::parameters(&module, kernel)))
}

pub fn run(source: Source<'_>, run: &mut Run) -> Result<(), Diagnostic> {
    let module = parser::parse(source)?;
    let launch = &run.launch.clone();
    let kernel = choose_kernel(&module, launch)?;
    if module.functions[kernel].needs_clusters {
        return Err(source.error(module.functions[kernel].offset, "clusters of several blocks are not emulated"));
    }
    let mut memory = AddressMap::new(launch, module.pointer_size);
    let buffers = run.upload(&mut memory.global)?;
    let addresses = load::load(source, &module, &module.functions[kernel], run, &buffers, &mut memory)?;
    let context = decode::Context { source, module: &module, addresses: &addresses, window: memory.window };
    let routines =
        module.functions.iter().enumerate().map(|(index, function)| match function.is_kernel && index != kernel {
            true => Ok(Routine::default()),
            false => decode::decode(&context, function),
        });
    let routines = routines.collect::<Result<Vec<_>, _>>()?;

    let mut machine = Machine::new(&module, &routines, launch, memory);
    let outcome = launch.blocks().try_for_each(|block| {
        machine.start_block(block);
        block::run(&mut machine, kernel).map_err(|trap| machine.report(trap, source, kernel))
    });
    (run.steps, run.printed) = (machine.steps, machine.runtime.printed);
    run.download(&mut machine.memory.global, &buffers);
    outcome
}

fn choose_kernel(module: &Module<'_>, launch: &Launch) -> Result<usize, Diagnostic> {
    launch.validate()?;
    let kernels =
        module.functions.iter().enumerate().filter(|(_, function)| function.is_kernel && function.body.is_some());
    let kernel = launch.choose_kernel(kernels.map(|(index, function)| (function.name, index)))?;
    load::check_shape(&module.functions[kernel], launch)?;
    Ok(kernel)
}

/// What the warps of a launch share.
struct Machine<'a> {
    module: &'a Module<'a>,
    /// For each function.
    routines: &'a [Routine],
    launch: &'a Launch,
    checks_undefined: bool,
    memory: AddressMap,
    runtime: Runtime,
    block: [u32; 3],
    /// For each thread.
    copies: Vec<Copies>,
    steps: u64,
    /// Where this block reaches the step limit.
    last_step: u64,
    live_registers: usize,
    spare_registers: Vec<Vec<Lanes>>,
    scratch: Vec<Lanes>,
}

/// A fault on its way out of a warp.
struct Trap {
    fault: Fault,
    /// A lane, until the instruction is filled in.
    thread: usize,
    /// A function, and an index in its body.
    instruction: Option<(usize, usize)>,
}

impl Trap {
    fn new(fault: Fault, lane: usize) -> Self {
        Self { fault, thread: lane, instruction: None }
    }

    fn first_of(fault: Fault, lanes: u32) -> Self {
        Self::new(fault, lanes.trailing_zeros() as usize)
    }
}

impl<'a> Machine<'a> {
    fn new(module: &'a Module<'a>, routines: &'a [Routine], launch: &'a Launch, memory: AddressMap) -> Self {
        Self {
            module,
            routines,
            launch,
            checks_undefined: launch.checks(Check::Undefined),
            memory,
            runtime: Runtime::default(),
            block: [0; 3],
            copies: Vec::new(),
            steps: 0,
            last_step: 0,
            live_registers: 0,
            spare_registers: Vec::new(),
            scratch: Vec::new(),
        }
    }

    fn start_block(&mut self, block: [u32; 3]) {
        (self.block, self.last_step) = (block, self.steps.saturating_add(self.launch.step_limit));
        self.memory.start_block();
        self.copies.clear();
        self.copies.resize_with(self.launch.threads_in_block(), Copies::default);
    }

    fn report(&self, trap: Trap, source: Source<'_>, kernel: usize) -> Diagnostic {
        let (function, index) = trap.instruction.unwrap_or((kernel, 0));
        let function = &self.module.functions[function];
        let instruction = function.body.as_ref().and_then(|body| body.get(index));
        let text = instruction.map(|instruction| String::from_utf8_lossy(&source.text[instruction.span.clone()]));
        let source_line = instruction.and_then(|instruction| instruction.source_line).filter(|at| at.line != 0);
        let site = Site {
            kernel: self.module.functions[kernel].name,
            block: self.block,
            thread: self.launch.thread_id(trap.thread),
            instruction: text.as_deref().unwrap_or("ret").split_whitespace().collect::<Vec<_>>().join(" "),
            function: function.name,
            source_line: source_line
                .and_then(|at| Some(format!("{}:{}:{}", self.module.files.get(&at.file)?, at.line, at.column))),
        };
        trap.fault
            .report(site)
            .at(source.locate(instruction.map_or(function.offset, |instruction| instruction.span.start)))
    }
}
