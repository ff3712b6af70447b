//! Each algebraic rule against the interpreter: on four-bit integers for every operand and every constant, and on
//! halves for operands of every kind.

use std::fmt::Write;

use madcap::Source;
use madcap::run::{Argument, Buffer, Launch, Run};
use madcap_emu::interpret::{self, Vendor};
use madcap_ir::{DataLayout, Function, Module, Op};
use madcap_opt::passes::{combine, remove_dead_code};
use madcap_opt::{Editor, Neutral};

const THREADS: usize = 256;

/// `;` separates lines, and `T` is the type of `%x`, `%y`, `%z` and the result `%r`. `A` and `B` stand for each constant
/// in turn, `N` and `M` for each shift, and `?` for each comparison. Where wrap flags leave the result open, a line sets `%open` from `%u` and `%s`: `%x` extended to an `i16`
/// without and with its sign.
#[rustfmt::skip]
const INTEGER_RULES: &[&str] = &[
    "%a = sub T %x, %y; %r = add T %a, %y",
    "%a = sub T 0, %x; %r = add T %a, %y",
    "%a = sub T A, %x; %r = add T %a, B",
    "%a = xor T %x, -1; %r = add T %a, A",
    "%a = add T %x, %y; %r = sub T %a, %x",
    "%a = add T %x, %y; %r = sub T %y, %a",
    "%a = sub T %x, %y; %r = sub T %a, %x",
    "%a = sub T %x, %y; %r = sub T %x, %a",
    "%a = sub T 0, %y; %r = sub T %x, %a",
    "%a = add T %x, A; %b = add T %x, %y; %r = sub T %a, %b",
    "%a = add T %x, A; %r = sub T B, %a",
    "%a = add T %x, A; %r = add T %a, B",
    "%a = mul T %x, A; %b = mul T %x, B; %r = add T %a, %b",
    "%a = mul T %x, A; %r = sub T %a, %x",
    "%a = mul T %x, A; %r = shl T %a, N",
    "%a = shl T %x, N; %r = mul T %a, B",
    "%a = shl T %x, N; %r = lshr T %a, M",
    "%a = ashr T %x, N; %r = shl T %a, M",
    "%a = ashr T %x, N; %r = ashr T %a, M",
    "%a = lshr T %x, N; %r = lshr T %a, M",
    "%c = icmp ult T %x, A; %a = zext i1 %c to T; %r = mul T %a, %y",
    "%n = or T A, 1; %m = or T B, 2; %a = udiv T %x, %n; %r = udiv T %a, %m",
    "%n = and T %y, 3; %a = shl T 1, %n; %r = udiv T %x, %a",
    "%n = and T %y, 3; %a = shl T 1, %n; %r = urem T %x, %a",
    "%a = and T %x, A; %n = and T B, 7; %m = or T %n, 1; %r = sdiv T %a, %m",
    "%a = xor T %x, %y; %r = xor T %a, %x",
    "%a = and T %x, %y; %r = and T %a, %x",
    "%a = or T %x, %y; %r = and T %a, %x",
    "%a = and T %x, %y; %r = or T %y, %a",
    "%a = and T %x, A; %b = xor T %a, %y; %r = and T %b, 6",
    "%a = or T %x, A; %r = and T %a, B",
    "%a = and T %x, A; %r = xor T %a, B",
    "%a = xor T %x, -1; %r = and T %a, %x",
    "%a = xor T %x, -1; %r = or T %a, %x",
    "%a = and T %x, %y; %b = and T %x, A; %r = or T %a, %b",
    "%a = and T %x, %y; %b = and T %z, %y; %r = xor T %a, %b",
    "%a = shl T %x, N; %b = lshr T %x, M; %r = add T %a, %b",
    "%n = and T %y, 3; %o = sub T 0, %y; %m = and T %o, 3; %a = shl T %x, %n; %b = lshr T %x, %m; %r = or T %a, %b",
    "%n = and T %y, 3; %o = sub T 4, %n; %m = and T %o, 3; %a = lshr T %x, %n; %b = shl T %x, %m; %r = or T %a, %b",
    "%a = call T @llvm.smin.T(T %x, T %y); %r = call T @llvm.smin.T(T %a, T %y)",
    "%a = trunc T %x to i2; %r = zext i2 %a to T",
    "%a = and T %x, A; %c = icmp ne T %a, B; %r = zext i1 %c to T",
    "%a = sext T %x to i6; %b = zext T %y to i6; %c = mul i6 %a, %b; %r = trunc i6 %c to T",
    "%a = sext T %x to i6; %c = shl i6 %a, 2; %r = trunc i6 %c to T",
    "%a = zext T %x to i6; %b = zext T %y to i6; %c = icmp ? i6 %a, %b; %r = sext i1 %c to T",
    "%a = sext T %x to i6; %b = sext T %y to i6; %c = icmp ? i6 %a, %b; %r = sext i1 %c to T",
    "%a = zext T %x to i6; %n = mul i6 A, 3; %c = icmp ? i6 %a, %n; %r = sext i1 %c to T",
    "%a = sext T %x to i6; %n = mul i6 A, 3; %c = icmp ? i6 %a, %n; %r = sext i1 %c to T",
    "%a = sub T %x, %y; %c = icmp ? T %a, 0; %r = sext i1 %c to T",
    "%a = add T %x, %y; %c = icmp ? T %a, %x; %r = sext i1 %c to T",
    "%a = add T %x, A; %c = icmp ? T %a, B; %r = sext i1 %c to T",
    "%a = add nsw T %x, A; %c = icmp ? T %a, B; %r = sext i1 %c to T; %w = add i16 %s, A; %v = add i16 %w, 8; %open = icmp ugt i16 %v, 15",
    "%a = add nuw T %x, A; %c = icmp ? T %a, B; %r = sext i1 %c to T; %n = and i16 A, 15; %w = add i16 %u, %n; %open = icmp ugt i16 %w, 15",
    "%a = icmp ? T %x, A; %b = icmp ult T %x, B; %c = and i1 %a, %b; %r = sext i1 %c to T",
    "%a = icmp ? T %x, A; %b = icmp sgt T %x, B; %c = or i1 %a, %b; %r = sext i1 %c to T",
    "%n = add T %x, 3; %a = icmp ? T %n, A; %b = icmp eq T %x, B; %c = or i1 %a, %b; %r = sext i1 %c to T",
    "%a = icmp ? T %x, %y; %b = icmp sle T %y, %x; %c = and i1 %a, %b; %r = sext i1 %c to T",
    "%a = icmp ? T %x, A; %b = icmp slt T %x, 3; %d = icmp ne T %y, 0; %e = and i1 %b, %d; %c = and i1 %a, %e; %r = sext i1 %c to T",
    "%a = icmp ? T %x, %y; %b = icmp ne T %x, %y; %c = or i1 %a, %b; %r = sext i1 %c to T",
    "%c = icmp ? T %x, %y; %r = select i1 %c, T %x, T %y",
    "%c = icmp ? T %x, %y; %r = select i1 %c, T %y, T %x",
    "%c = icmp ? T %x, A; %r = select i1 %c, T %x, T B",
    "%c = icmp ? T %x, A; %r = select i1 %c, T B, T %x",
    "%c = icmp ? T %x, A; %n = sub T 0, %x; %r = select i1 %c, T %n, T %x",
    "%c = icmp ? T %x, A; %n = sub T 0, %x; %r = select i1 %c, T %x, T %n",
    "%c = icmp ult T %x, 5; %r = select i1 %c, T A, T B",
    "%c = icmp ? T %x, A; %d = icmp ult T %x, 5; %a = select i1 %d, T %y, T %z; %r = select i1 %c, T %a, T %z",
    "%c = icmp ? T %x, A; %d = icmp slt T %x, 2; %a = select i1 %d, T %y, T %z; %r = select i1 %c, T %y, T %a",
];

/// Here `A` and `B` are each of [`HALVES`].
#[rustfmt::skip]
const FLOAT_RULES: &[&str] = &[
    "%r = fadd T %x, A", "%r = fsub T %x, A", "%r = fsub T A, %x", "%r = fmul T %x, A", "%r = fdiv T %x, A",
    "%r = fadd T A, B", "%r = fmul T A, B", "%r = fdiv T A, B",
    "%r = call T @llvm.fma.f16(T A, T B, T 0xH3555)", "%r = call T @llvm.round.f16(T A)", "%r = call T @llvm.ceil.f16(T A)",
    "%r = call T @llvm.minimum.f16(T A, T B)", "%r = call T @llvm.copysign.f16(T A, T B)",
    "%r = call T @llvm.fma.f16(T %x, T A, T %y)", "%r = call T @llvm.fma.f16(T %x, T %y, T A)",
    "%a = fneg T %y; %r = fadd T %x, %a", "%a = fneg T %x; %r = fadd T %a, %y", "%a = fneg T %y; %r = fsub T %x, %a",
    "%a = fneg T %x; %b = fneg T %y; %r = fdiv T %a, %b", "%a = fneg T %x; %r = fmul T %a, A",
    "%a = fneg T %x; %b = fneg T %y; %c = fcmp ule T %a, %b; %r = select i1 %c, T %a, T %b",
    "%c = fcmp olt T %x, A; %r = select i1 %c, T %x, T A", "%c = fcmp ugt T %x, A; %r = select i1 %c, T A, T %x",
    "%c = fcmp ole T A, B; %r = select i1 %c, T %x, T %y",
    "%a = fpext T %x to float; %r = fptrunc float %a to T",
    "%a = fpext T %x to float; %b = fpext T %y to float; %c = fdiv float %a, %b; %r = fptrunc float %c to T",
    "%a = fpext T %x to float; %b = fpext T A to float; %c = fadd float %a, %b; %r = fptrunc float %c to T",
];
const HALVES: [u16; 12] = [0, 0x8000, 0x3C00, 0xBC00, 0x4000, 0x4200, 0x3800, 0xC100, 0x0001, 0x7BFF, 0x7C00, 0x7E00];
const CONDITIONS: [&str; 10] = ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];

/// A kernel with each instance of a rule. They load their operands apart, so that none shares a value with another.
fn kernel(instances: &[String], is_float: bool) -> String {
    let mut text = "define ptx_kernel void @k(ptr %in, ptr %out) {
        %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        %at = getelementptr [3 x i16], ptr %in, i32 %thread\n"
        .to_owned();
    let (ty, narrow) = if is_float { ("half", "bitcast") } else { ("i4", "trunc") };
    for (index, instance) in instances.iter().enumerate() {
        let operand = |(name, place)| {
            format!(
                "%{name}p = getelementptr i16, ptr @at, i32 {place}; %{name}w = load volatile i16, ptr %{name}p; %{name} = {narrow} i16 %{name}w to T;"
            )
        };
        let operands =
            [("x", 0), ("y", 1), ("z", 2)].into_iter().filter(|(name, _)| instance.contains(&format!("%{name}")));
        let operands: String = operands.map(operand).collect();
        let guard = match instance.contains("%open") {
            true => operand(("g", 0)) + "%u = zext T %g to i16; %s = sext T %g to i16;",
            false => "%open = and i1 0, 0;".into(),
        };
        let body = match is_float {
            true => format!("{instance}; %open = fcmp uno T %r, %r; %bits = bitcast T %r to i16"),
            false => format!("{guard}{instance}; %bits = zext T %r to i16"),
        };
        let finish = format!(
            "%kept = select i1 %open, i16 -1, i16 %bits; %to = getelementptr [{THREADS} x i16], ptr @out, i32 {index}, i32 @thread; store i16 %kept, ptr %to;"
        );
        let lines = format!("{operands}{body};{finish}")
            .replace('T', ty)
            .replace('%', &format!("%i{index}."))
            .replace(';', "\n");
        let _ = write!(text, "{}", lines.replace("@at", "%at").replace("@out", "%out").replace("@thread", "%thread"));
    }
    text + "ret void\n}"
}

fn interpreted(source: Source<'_>, module: &Module, f: &Function, input: &[u8], count: usize) -> Vec<u8> {
    let buffers = [("in", input.to_vec()), ("out", vec![0; 2 * THREADS * count])];
    let buffers = buffers.map(|(name, bytes)| Buffer { name: name.into(), bytes }).into();
    let launch = Launch::new([1; 3], [input.len() as u32 / 6, 1, 1]);
    let mut run = Run::new(launch, vec![Argument::Buffer(0), Argument::Buffer(1)], buffers);
    interpret::run(source, module, std::slice::from_ref(f), Vendor::Nvidia, &mut run).unwrap();
    run.buffers.pop().unwrap().bytes
}

fn check(rule: &str, constants: &[String], input: &[u8], is_float: bool) {
    let (conditions, shifts) = (CONDITIONS.map(String::from), ["0", "1", "2", "3"].map(String::from));
    // The first sixteen threads have every `%x`.
    let input = if rule.contains("%y") { input } else { &input[..16 * 6] };
    let fill = |texts: Vec<String>, (hole, choices): (&str, &[String])| {
        let filled = |text: String| choices.iter().map(move |choice| text.replace(hole, &format!(" {choice}")));
        if rule.contains(hole) { texts.into_iter().flat_map(filled).collect() } else { texts }
    };
    let instances = [(" ?", &conditions[..]), (" A", constants), (" B", constants), (" N", &shifts), (" M", &shifts)]
        .into_iter()
        .fold(vec![rule.into()], fill);
    let text = kernel(&instances, is_float);
    let source = Source::new("rule.ll", text.as_bytes());
    let (module, mut functions) = madcap_llvm::read(source, DataLayout::nvptx(64, false)).unwrap();
    let wanted = interpreted(source, &module, &functions[0], input, instances.len());

    let mut e = Editor::new(&module, &Neutral, functions.remove(0));
    remove_dead_code(&mut e);
    let results = |e: &Editor<'_>| -> Vec<_> {
        let is_result = |op| matches!(op, Op::ZExt | Op::Bitcast);
        let widened = e.f.placed().filter(|&value| is_result(e[value].op) && e.ty(value) == madcap_ir::Type::I16);
        widened.map(|value| e[value].args[0]).map(|result| (result, e[result].op, e[result].args)).collect()
    };
    let before = results(&e);
    combine(&mut e);
    remove_dead_code(&mut e);
    assert_ne!(results(&e), before, "no rule applies to {rule}");
    madcap_ir::verify(&module, &e.f).unwrap();
    let got = interpreted(source, &module, &e.f, input, instances.len());
    if let Some(at) = got.iter().zip(&wanted).position(|(got, wanted)| got != wanted) {
        panic!("{} is wrong for {:02x?}", instances[at / 2 / THREADS], &input[at / 2 % THREADS * 6..][..6]);
    }
}

#[test]
fn integer_rules() {
    let constants: Vec<_> = (-8..8).map(|number: i32| number.to_string()).collect();
    let input: Vec<_> =
        (0..=255u8).flat_map(|pair| [pair & 15, 0, pair >> 4, 0, pair.wrapping_mul(37) >> 4, 0]).collect();
    INTEGER_RULES.iter().for_each(|rule| check(rule, &constants, &input, false));
}

#[test]
fn float_rules() {
    let constants = HALVES.map(|bits| format!("0xH{bits:04X}"));
    let mut random = fastrand::Rng::with_seed(1);
    let mut operand = |index: usize| HALVES.get(index).copied().unwrap_or_else(|| random.u16(..));
    let operands: Vec<_> = (0..THREADS).flat_map(|pair| [operand(pair % 16), operand(pair / 16), 0]).collect();
    let input: Vec<_> = operands.into_iter().flat_map(u16::to_le_bytes).collect();
    FLOAT_RULES.iter().for_each(|rule| check(rule, &constants, &input, true));
}
