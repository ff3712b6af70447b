//! Input that nests up to a limit is taken and input past it is refused, both on a small stack.

use madcap::run::{Launch, Run};
use madcap::{Compiler, Diagnostic, Source};

/// What `docs/limits.md` promises, or for the larger frames of a debug build, the default of a thread.
const STACK_BYTES: usize = if cfg!(debug_assertions) { 2 << 20 } else { 512 << 10 };

/// Repeats what is between each pair of `|` in a pattern.
fn nested(pattern: &str, depth: usize) -> String {
    pattern.split('|').zip([1, depth].into_iter().cycle()).map(|(piece, count)| piece.repeat(count)).collect()
}

fn check(patterns: &[&str], deepest: usize, refusal: &str, read: impl Fn(Source) -> Result<(), Diagnostic> + Sync) {
    let check = |pattern| {
        let at_depth = |depth| read(Source::new("deep", nested(pattern, depth).as_bytes()));
        assert_eq!(at_depth(deepest), Ok(()), "{pattern}");
        let message = at_depth(50_000).expect_err(pattern).message;
        assert!(message.contains(refusal), "{pattern}: {message}");
    };
    std::thread::scope(|scope| {
        let small = std::thread::Builder::new().stack_size(STACK_BYTES);
        small.spawn_scoped(scope, || patterns.iter().copied().for_each(check)).unwrap();
    });
}

#[test]
fn ir() {
    let patterns = [
        "@g = global |[1 x |i8|]| zeroinitializer",
        "define void @f(ptr %p, |{|i8|}| %v) { store |{|i8|}| %v, ptr %p ret void }",
        "@g = global |void(||)*| null",
        "@g = global ptr |getelementptr(i8, ptr |@g|, i64 1)|",
        "!0 = |!{||}|",
    ];
    for compiler in ["sm_80", "gfx900"].map(|gpu| Compiler::new(gpu).unwrap()) {
        check(&patterns, 250, "limit of 256", |source| compiler.compile(source).map(drop));
    }
}

#[test]
fn assembly() {
    let compiler = Compiler::new("gfx900").unwrap();
    let assemble = |source: Source| compiler.assemble(source).map(drop);
    check(&[".long |(|1|)|", ".long |-|1", ".long |max(|later|)|\nlater = 1"], 399, "more than 400 deep", assemble);
    check(&[".long |later + |1\nlater = 1"], 490, "more than 500 steps", assemble);
    check(&["|.rept 1\n||.endr\n|"], 100, "more than 100 deep", assemble);
}

#[test]
fn ptx() {
    let patterns = ["|{||}|", "mov.b32 %r, |(|1|)|;", "mov.b32 %r, |-|1;"]
        .map(|body| format!(".version 8.0 .target sm_80 .entry k() {{ .reg .b32 %r; {body} }}"));
    check(&patterns.each_ref().map(String::as_str), 98, "more than 100 deep", |source| {
        madcap::run::emulate(source, &mut Run::new(Launch::new([1; 3], [1; 3]), Vec::new(), Vec::new()))
    });
}

/// Selection takes the parameter apart before it reaches the intrinsic, which must not be quadratic.
#[test]
fn the_longest_array_reaches_its_error() {
    let ir = b"define [65535 x i8] @f([65535 x i8] %a) {
        %v = call [65535 x i8] @llvm.unknown([65535 x i8] %a) ret [65535 x i8] %v }";
    let error = Compiler::new("gfx900").unwrap().compile(Source::new("long", ir)).unwrap_err();
    assert!(error.message.contains("'llvm.unknown' is not supported"), "{error}");
}
