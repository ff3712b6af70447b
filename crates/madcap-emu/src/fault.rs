//! What a kernel did wrong, and who did it where.

use madcap_ir::Diagnostic;

pub const DEEPEST_CALL: usize = 4096;

/// Something that stops a kernel. The executor adds the place with [`Fault::report`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<str>);

/// The thread and instruction behind a fault.
pub struct Site<'a> {
    pub kernel: &'a str,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub instruction: String,
    /// The function that holds the instruction.
    pub function: &'a str,
    /// `file:line:column`, where there are line tables.
    pub source_line: Option<String>,
}

impl Fault {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into().into())
    }

    /// `what` is such as "a branch" or "an address".
    pub fn undefined(what: &str) -> Self {
        Self::new(format!("{what} depends on an undefined value"))
    }

    pub fn not_emulated(name: &str) -> Self {
        Self::new(format!("'{name}' is not emulated"))
    }

    pub fn runaway(step_limit: u64) -> Self {
        Self::new(format!("runaway kernel: one block went past the step limit of {step_limit} instructions"))
    }

    /// `room` is what the calls of a block may hold between them.
    pub fn stack_overflow(room: &str) -> Self {
        Self::new(format!(
            "stack overflow: the limit is {DEEPEST_CALL} nested calls, or {room} in the calls of a block"
        ))
    }

    /// `absent` says what a thread that never arrives does instead.
    pub fn barrier(absent: [u32; 3], instead: &str) -> Self {
        Self::new(format!("not all threads reach this barrier: thread {} {instead}", triple(absent)))
    }

    pub fn not_a_member(lane: usize, members: u64) -> Self {
        Self::new(format!("lane {lane} is not in its own member mask {members:#010x}"))
    }

    pub fn report(self, site: Site<'_>) -> Diagnostic {
        let Site { kernel, block, thread, instruction, function, source_line } = site;
        let (thread, block) = (triple(thread), triple(block));
        let mut report = Diagnostic::error(format!("kernel '{kernel}', thread {thread} of block {block}: {}", self.0))
            .note(format!("the instruction is '{instruction}', in '{function}'"));
        report.notes.extend(source_line.map(|line| format!("its source is {line}")));
        report
    }
}

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

/// For a fault before any thread has started.
impl From<Fault> for Diagnostic {
    fn from(fault: Fault) -> Self {
        Self::error(fault.0)
    }
}
