//! Makes a program from a seed.
//!
//! Each program draws its own few types and its own mix of operations, so that rare combinations come up often in
//! some programs instead of hardly ever in all. Threads write only their own memory, apart from sums that are the same
//! in any order, and the bits of a NaN never show.

mod control;
mod float;
mod integer;
mod memory;
mod threads;
mod values;

use std::rc::Rc;

use fastrand::Rng;

use crate::program::{
    Block, Expression, Form, Function, INPUT_BYTES, OUTPUT_BYTES, Pointers, Program, REGION_BYTES, Statement,
    Terminator, Vendor,
};
use crate::types::{I1, I32, Lane, Numeric, Type};

/// The widest value, which leaves room to move it about in a region.
const MOST_BITS: u32 = 512;

/// What a program may use.
struct Mix {
    /// Decides the weight of each kind of operation and statement.
    salt: u64,
    has_odd_widths: bool,
    has_wide_integers: bool,
    has_floats: bool,
    has_vectors: bool,
    /// Threads meet, so none may leave early.
    has_meetings: bool,
    is_portable: bool,
}

#[derive(Clone)]
struct Signature {
    result: Type,
    /// Each with its attributes. Every function takes a pointer and an `i32` first.
    parameters: Vec<(Type, String)>,
    result_attribute: &'static str,
}

struct Generator {
    rng: Rng,
    mix: Mix,
    vendor: Vendor,
    threads: u32,
    palette: Vec<Type>,
    /// Of every function. The kernel's is never used.
    signatures: Vec<Signature>,

    /// The function being made, and its index.
    function: Function,
    index: usize,
    /// Variables from this index on count loops, and only their loops assign them.
    counters: usize,
    block: usize,
    /// The stack slots whose lifetimes have begun here.
    open_slots: Vec<String>,
    /// Statements left to make.
    budget: usize,
}

pub fn generate(seed: u64, vendor: Vendor) -> Program {
    program(seed, vendor, false)
}

/// A program that is mostly floats, with fast-math flags, inexact multiply-adds and elementary functions.
pub fn generate_portable(seed: u64, vendor: Vendor) -> Program {
    program(seed, vendor, true)
}

fn program(seed: u64, vendor: Vendor, is_portable: bool) -> Program {
    let mut rng = Rng::with_seed(seed);
    let mut one_in = |count: u32| rng.u32(..count) == 0;
    let (has_odd_widths, has_wide_integers, has_floats) = (one_in(3), one_in(4), one_in(2) || is_portable);
    let (has_vectors, has_meetings, uses_slots) = (one_in(3), one_in(4) && !is_portable, one_in(3));
    let mix = Mix {
        salt: rng.u64(..),
        has_odd_widths,
        has_wide_integers,
        has_floats,
        has_vectors,
        has_meetings,
        is_portable,
    };
    let (blocks, threads) = [(1, 8), (1, 8), (2, 4), (1, 16), (1, 32), (1, 8), (1, 16), (1, 64)][rng.usize(..8)];
    let pointers = match (vendor, rng.u32(..8)) {
        (Vendor::Nvidia, 0) => Pointers::Narrow,
        (Vendor::Nvidia, 1 | 2) => Pointers::Short,
        _ => Pointers::Long,
    };
    let function = empty_function(String::new(), Type::Void);
    let (palette, signatures) = (vec![I32.into(), I1.into()], Vec::new());
    let mut generator = Generator {
        rng,
        mix,
        vendor,
        threads,
        palette,
        signatures,
        function,
        index: 0,
        counters: 0,
        block: 0,
        open_slots: Vec::new(),
        budget: 0,
    };
    generator.choose_types();
    let functions = (0..generator.signatures.len()).map(|index| generator.function(index)).collect();
    let (globals, input) = (generator.globals(), generator.bytes(INPUT_BYTES).into());
    Program {
        vendor,
        pointers,
        blocks,
        threads,
        functions,
        globals,
        uses_slots,
        is_portable,
        step_limit: Program::STEP_LIMIT,
        input,
        uniform: generator.rng.u64(..) >> generator.rng.u32(..60),
    }
}

fn empty_function(header: String, result: Type) -> Function {
    let entry = Block { statements: Vec::new(), end: Terminator::Return(None), pragma: None };
    Function { header, result, prologue: Vec::new(), variables: Vec::new(), blocks: vec![entry] }
}

impl Generator {
    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// An index, by these weights as this program's mix bends them. The first is never ruled out.
    fn weighted(&mut self, weights: &[u32]) -> usize {
        let mut bend = Rng::with_seed(self.mix.salt ^ weights.len() as u64);
        let bent = weights
            .iter()
            .enumerate()
            .map(|(index, weight)| weight * [u32::from(index == 0), 1, 1, 4][bend.usize(..4)]);
        let bent: Vec<u32> = bent.collect();
        let chosen = self.rng.u32(..bent.iter().sum::<u32>());
        (0..bent.len()).find(|&index| bent[..=index].iter().sum::<u32>() > chosen).unwrap_or(0)
    }

    fn width(&mut self) -> u32 {
        match (self.mix.has_wide_integers && self.one_in(3), self.mix.has_odd_widths && self.one_in(2)) {
            (false, false) => self.pick(&[1, 8, 8, 16, 16, 32, 32, 32, 64, 64, 64]),
            (false, true) if self.one_in(3) => self.pick(&[4, 24, 40, 48]),
            (false, true) => self.rng.u32(2..64),
            (true, false) => self.pick(&[128, 128, 128, 128, 96, 192, 256]),
            (true, true) => self.rng.u32(65..200),
        }
    }

    fn float_lane(&mut self) -> Lane {
        self.pick(&[Lane::Float, Lane::Float, Lane::Double, Lane::Half, Lane::BFloat])
    }

    fn numeric(&mut self) -> Numeric {
        let lane = if self.mix.has_floats && self.one_in(2) { self.float_lane() } else { Lane::Int(self.width()) };
        let lanes = if self.mix.has_vectors && self.one_in(2) { self.pick(&[2, 2, 2, 3, 4, 4, 5, 8, 16]) } else { 1 };
        let scalar = Numeric { lane, lanes: 1 };
        Numeric { lanes: lanes.min(MOST_BITS / scalar.in_whole_bytes().width()), ..scalar }
    }

    fn choose_types(&mut self) {
        for _ in 0..if self.mix.is_portable { 4 } else { 0 } {
            let ty =
                Numeric { lane: self.float_lane(), lanes: if self.mix.has_vectors && self.one_in(2) { 2 } else { 1 } };
            self.palette.push(ty.into());
        }
        for _ in 0..self.rng.u32(1..6) {
            let ty = match self.rng.u32(..12) {
                0 => Type::Struct((0..self.rng.u32(1..4)).map(|_| self.numeric()).collect()),
                1 => Type::Pointer,
                _ => self.numeric().into(),
            };
            self.palette.push(ty);
        }
        for _ in 0..self.pick(&[1, 1, 1, 2, 3, 4]) {
            let signature = match self.signatures.last().cloned() {
                Some(last) if self.one_in(2) => last,
                _ => self.signature(),
            };
            self.signatures.push(signature);
        }
    }

    fn extension(&mut self, ty: &Type) -> &'static str {
        let is_narrow = matches!(ty, Type::Numeric(Numeric { lane: Lane::Int(..32), lanes: 1 }));
        if is_narrow { self.pick(&["", "signext ", "zeroext "]) } else { "" }
    }

    fn signature(&mut self) -> Signature {
        let by_value = self.vendor == Vendor::Nvidia && self.one_in(4);
        let region = if by_value { format!("byval([{REGION_BYTES} x i8]) align 16 ") } else { String::new() };
        let mut parameters = vec![(Type::Pointer, region), (I32.into(), String::new())];
        for _ in 0..self.rng.u32(..5) {
            let ty = self.palette_type();
            parameters.push((ty.clone(), self.extension(&ty).to_owned()));
        }
        let result = Some(self.palette_type()).filter(|ty| *ty != Type::Pointer).unwrap_or(Type::Void);
        Signature { result_attribute: self.extension(&result), result, parameters }
    }

    fn palette_type(&mut self) -> Type {
        self.palette[self.rng.usize(..self.palette.len())].clone()
    }

    /// Data in which every type finds its edge cases.
    fn bytes(&mut self, count: u32) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < count as usize {
            let lane = if self.mix.has_floats && self.one_in(2) {
                self.float_lane()
            } else {
                Lane::Int(self.pick(&[8, 16, 32, 32, 64, 128]))
            };
            let ty = Numeric { lane, lanes: 1 };
            for _ in 0..128 / ty.width() {
                let bits = ty.interesting_bits(&mut self.rng) + (num_bigint::BigInt::from(4) << ty.width().max(16));
                bytes.extend(&bits.to_bytes_le().1[..ty.width() as usize / 8]);
            }
        }
        bytes
    }

    fn globals(&mut self) -> Vec<(String, String)> {
        let table: String = self.bytes(REGION_BYTES).iter().map(|byte| format!("\\{byte:02X}")).collect();
        let row = |offset| {
            format!("ptr getelementptr (i8, ptr addrspacecast (ptr addrspace(4) @table to ptr), i32 {offset})")
        };
        let rows = format!("internal addrspace(1) global [2 x ptr] [{}, {}]", row(64), row(16));
        let shared =
            |bytes: u32| format!("internal addrspace(3) global [{} x i8] undef, align 16", bytes * self.threads);
        let table = format!("internal addrspace(4) constant [{REGION_BYTES} x i8] c\"{table}\", align 16");
        [("@table", table), ("@regions", shared(REGION_BYTES)), ("@exchange", shared(MOST_BITS / 8)), ("@rows", rows)]
            .map(|(name, text)| (name.to_owned(), text))
            .into()
    }

    fn function(&mut self, index: usize) -> Function {
        (self.index, self.block) = (index, 0);
        if index == 0 {
            self.start_kernel()
        } else {
            self.start_function()
        }
        self.stack_prologue();
        let is_crowded = index == 0 && self.one_in(16);
        for _ in 0..if is_crowded { self.rng.u32(40..120) } else { self.rng.u32(2..10) } {
            let ty = self.palette_type();
            let value = self.fresh(&ty);
            self.function.variables.push((ty.clone(), ty.zero().into()));
            self.assign(self.function.variables.len() - 1, value);
        }
        self.counters = self.function.variables.len();
        self.budget = match index {
            0 if is_crowded => 60,
            0 => self.pick(&[3, 8, 15, 25, 40]),
            _ => self.rng.usize(1..8),
        };
        self.body();
        if index == 0 {
            self.write_results();
        }
        self.leave();
        std::mem::replace(&mut self.function, empty_function(String::new(), Type::Void))
    }

    fn start_kernel(&mut self) {
        let (convention, thread, block) = match self.vendor {
            Vendor::Nvidia => ("ptx_kernel", "nvvm.read.ptx.sreg.tid", "nvvm.read.ptx.sreg.ctaid"),
            Vendor::Amd => ("amdgpu_kernel", "amdgcn.workitem.id", "amdgcn.workgroup.id"),
        };
        let (threads, restrict) = (self.threads, self.pick(&["", " noalias"]));
        let (regions, to_generic) =
            if self.one_in(2) { ("ptr", "bitcast") } else { ("ptr addrspace(1)", "addrspacecast") };
        let packet = if self.vendor == Vendor::Amd { "ptr addrspace(4) byref" } else { "ptr byval" };
        let header = format!(
            "{convention} void @kernel(ptr addrspace(1){restrict} %outputs, {regions}{restrict} %regions, \
             ptr addrspace(1){restrict} readonly %input, ptr addrspace(1) %totals, i32 %uniform, \
             i8 %small, i64 %large, {packet}([{REGION_BYTES} x i8]) align 16 %packet)"
        );
        self.function = empty_function(header, Type::Void);
        self.function.prologue = vec![
            format!("%thread = call i32 @llvm.{thread}.x()"),
            format!("%block = call i32 @llvm.{block}.x()"),
            format!("%first = mul nuw nsw i32 %block, {threads}"),
            "%id = add nuw nsw i32 %first, %thread".to_owned(),
            format!("%output = getelementptr inbounds [{OUTPUT_BYTES} x i8], ptr addrspace(1) %outputs, i32 %id"),
            format!("%global = getelementptr inbounds [{REGION_BYTES} x i8], {regions} %regions, i32 %id"),
            format!("%region = {to_generic} {regions} %global to ptr"),
            format!(
                "%shared3 = getelementptr inbounds [{REGION_BYTES} x i8], ptr addrspace(3) @regions, i32 %thread\n\
                 call void @llvm.memcpy.p3.p1.i32(ptr addrspace(3) align 16 %shared3, ptr addrspace(1) align 16 %input, i32 {REGION_BYTES}, i1 false)"
            ),
            "%shared = addrspacecast ptr addrspace(3) %shared3 to ptr".to_owned(),
        ];
    }

    fn start_function(&mut self) {
        let Signature { result, parameters, result_attribute } = self.signatures[self.index].clone();
        let name =
            |index: usize| ["%region", "%id"].get(index).map_or_else(|| format!("%a{index}"), |name| name.to_string());
        let list =
            parameters.iter().enumerate().map(|(index, (ty, attributes))| format!("{ty} {attributes}{}", name(index)));
        let (linkage, inlining) = (self.pick(&["", "internal "]), self.pick(&["", "", " noinline", " alwaysinline"]));
        let header = format!(
            "{linkage}{result_attribute}{result} @f{}({}){inlining}",
            self.index,
            list.collect::<Vec<_>>().join(", ")
        );
        self.function = empty_function(header, result);
        self.function.variables =
            parameters.into_iter().enumerate().skip(1).map(|(index, (ty, _))| (ty, Rc::from(name(index)))).collect();
    }

    fn stack_prologue(&mut self) {
        let fill = format!(
            "call void @llvm.memcpy.p0.p0.i32(ptr align 16 %local, ptr align 16 %region, i32 {REGION_BYTES}, i1 false)"
        );
        for (name, size, then) in [("%local", REGION_BYTES, format!("\n{fill}")), ("%spare", 512, String::new())] {
            self.stack_slot(name, size, &then);
        }
    }

    /// Adds a generic pointer to the prologue, and after it the lines `then`. On AMD, `{name}5` is the slot itself.
    fn stack_slot(&mut self, name: &str, size: u32, then: &str) {
        let slot = format!("alloca [{size} x i8], align 16");
        self.function.prologue.extend(match self.vendor {
            Vendor::Nvidia => vec![format!("{name} = {slot}{then}")],
            Vendor::Amd => vec![
                format!("{name}5 = {slot}, addrspace(5)"),
                format!("{name} = addrspacecast ptr addrspace(5) {name}5 to ptr{then}"),
            ],
        });
    }

    fn variable(&self, variable: usize) -> Expression {
        Expression { ty: self.function.variables[variable].0.clone(), form: Form::Variable(variable) }
    }

    fn assign(&mut self, variable: usize, value: Expression) {
        self.function.blocks[self.block].statements.push(Statement { assigns: Some(variable), value });
    }

    fn effect(&mut self, value: Expression) {
        self.function.blocks[self.block].statements.push(Statement { assigns: None, value });
    }
}
