//! Bad input gets an error that says where and what.

use madcap::{Options, Source};

/// `;` separates lines.
fn error(ir: &str, gpu: &str) -> String {
    let ir = ir.replace(';', "\n");
    // The optimiser would remove some of what is at fault.
    let options = Options { optimize_ir: false, ..Options::for_gpu(gpu) };
    let error = madcap::compile(Source::new("t.ll", ir.as_bytes()), &options).expect_err(&ir);
    let place = error.location.map(|at| format!("{}:{}: ", at.line, at.column)).unwrap_or_default();
    [place + &error.message].into_iter().chain(error.notes).collect::<Vec<_>>().join(" / ")
}

#[test]
fn ill_formed_bodies() {
    for (body, wanted) in [
        ("%x = ad i32 %a, 1", "2:6: unknown instruction 'ad' / did you mean 'add'?"),
        ("%x = add i32 %nope, 1", "2:14: '%nope' is not defined"),
        ("%x = add i64 %a, 1", "2:14: '%a' has type 'i32' but is used as 'i64'"),
        ("%a = add i32 1, 1", "2:1: '%a' is defined twice"),
        ("%x = add i32 %y, 1;%y = add i32 1, 1", "2:1: an operand is not defined on every path to this instruction"),
        ("%x = fadd i32 %a, 1", "2:1: invalid 'fadd' from (i32, i32) to i32: it takes floats of one type"),
        ("%x = trunc i32 %a to i64", "2:1: invalid 'trunc' from (i32) to i64: there is no such conversion"),
        ("%x = add i32 %a, 1.0", "2:18: this is not a constant of type 'i32'"),
        ("%x = add exact i32 %a, 1", "2:10: expected a type"),
        ("%x = store i32 1, ptr %p", "2:1: an instruction that gives no value cannot have a name"),
        ("store i32 1, ptr %p, align 3", "2:28: an alignment must be a power of two, up to 2^32"),
        ("%x = load atomic i32, ptr %p release", "2:1: invalid 'load' from (ptr) to i32: a load cannot release"),
        ("%x = getelementptr { i32 }, ptr %p, i32 0, i32 1", "2:1: the structure has no such field"),
        ("br label %b;b:;%x = phi i32 [ 0, %b ]", "4:1: this phi names a block that does not branch here"),
        ("br label %0", "2:10: nothing may branch to the entry block"),
        ("switch i32 %a, label %b [ i32 1, label %b i32 1, label %b ];b:", "two cases have the same value"),
        ("ret i32 0;b:", "the value must have the function's result type"),
        ("call void @g()", "2:11: '@g' is not defined / did you mean '@f'?"),
        ("call void @f(i32 0, ptr %p), !dbg !7", "2:35: '!7' is not defined"),
        ("%x = call i32 @llvm.ctpop.i32(i32 1, i32 2)", "it takes integers of one type"),
        ("%x = add i5000 0, 0", "2:10: an integer must have from 1 to 4096 bits"),
        ("call void asm \"$1\", \"r\"(i32 %a)", "2:1: a '$' in this inline assembly names no operand"),
        (
            "call void asm \"\", \"r,r\"(i32 %a)",
            "2:1: the constraints do not match the operands of this inline assembly",
        ),
    ] {
        let got = error(&format!("define void @f(i32 %a, ptr %p) {{;{body};ret void;}}"), "sm_80");
        assert!(got.ends_with(wanted), "{body}\n{got}");
    }
}

#[test]
fn ill_formed_modules() {
    let deep = format!("@g = global {}i8{} zeroinitializer", "[1 x ".repeat(5000), "]".repeat(5000));
    for (module, wanted) in [
        ("defin void @f()", "1:1: expected a definition or a declaration / did you mean 'define'?"),
        ("@g = global i8 0;@g = global i8 0", "2:1: '@g' is defined twice"),
        ("@g = global %T zeroinitializer", "1:13: type '%T' is not defined"),
        (
            "%T = type { %T };@g = global %T zeroinitializer",
            "2:16: this variable's type has no size, or nests deeper than the limit of 256",
        ),
        ("declare void @f(i16 byval(i64))", "1:14: only a pointer parameter can be 'byval' or 'byref'"),
        (
            "@a = alias i8, ptr @a",
            "1:1: this alias leads round in a circle, or through more than the limit of 256 others",
        ),
        ("@s = constant [2 x i8] c\"ab", "1:25: this string or comment has no end"),
        ("define void @f() {;ret void", "1:18: this function's body has no end"),
        ("define ptx_kernel i32 @f() {;ret i32 0;}", "must return void and take a fixed number of parameters"),
        ("attributes #0 = { nounwnd }", "1:19: unknown function attribute 'nounwnd' / did you mean 'nounwind'?"),
        (&deep, "this nests deeper than the limit of 256"),
    ] {
        let got = error(module, "sm_80");
        assert!(got.ends_with(wanted), "{module}\n{got}");
    }
}

#[test]
fn what_is_unsupported_is_named_with_the_gpu() {
    let function = |body| format!("define void @f(ptr %p, i32 %n) {{;{body};ret void;}}");
    for (module, gpu, wanted) in [
        (
            function("call void @llvm.nvvm.cp.async.wait.all()"),
            "sm_75",
            "2:1: the intrinsic 'llvm.nvvm.cp.async.wait.all' is not supported on sm_75, in function 'f' / it is \
             available on sm_80 and later",
        ),
        (
            function("%x = load fp128, ptr %p;%y = fmul fp128 %x, %x;store fp128 %y, ptr %p"),
            "sm_80",
            "3:1: 'fmul' of 'fp128' is not supported on sm_80, in function 'f'",
        ),
        (function("%x = alloca i8, i32 %n;store ptr %x, ptr %p"), "sm_35", "it needs sm_52 or later"),
        (function("call void @llvm.nvvm.cp.async.wait.group(i32 %n)"), "sm_80", "must be a constant"),
        (
            "@s = addrspace(3) global i32 1".into(),
            "sm_80",
            "1:1: an initial value in shared memory is not supported on sm_80, for 's'",
        ),
        (String::new(), "sm_13", "since no current driver loads its code / the oldest supported GPU is sm_20"),
        (String::new(), "sm80", "did you mean 'sm_80'? / `madcap gpus` lists them"),
    ] {
        let got = error(&module, gpu);
        assert!(got.ends_with(wanted), "{module}\n{got}");
    }
}

#[test]
fn what_amd_gpus_cannot_do() {
    let depth = 1025;
    let heads: String = (0..depth).map(|level| format!("h{level}:;br label %h{};", level + 1)).collect();
    let latches: String =
        (0..depth).rev().map(|level| format!("br i1 %c, label %h{level}, label %l{level};l{level}:;")).collect();
    for (body, wanted) in [
        (
            "%r = call float @llvm.amdgcn.fma.legacy(float 1.0, float 1.0, float %x);store float %r, ptr %p".to_owned(),
            "2:1: the intrinsic 'llvm.amdgcn.fma.legacy'",
        ),
        (
            "%r = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, ptr %p);store i32 %r, ptr %p".to_owned(),
            "2:1: the intrinsic 'llvm.amdgcn.mbcnt.hi'",
        ),
        (
            "call i1 @llvm.amdgcn.raw.buffer.store.i32(i32 0, <4 x i32> undef, i32 0, i32 0, i32 0)".to_owned(),
            "2:1: the intrinsic 'llvm.amdgcn.raw.buffer.store.i32'",
        ),
        (r#"call void asm sideeffect "", "{s88}"(i32 0)"#.to_owned(), "2:1: the inline assembly constraint '{s88}'"),
        (format!("br label %h0;{heads}h{depth}:;{latches}"), "1:13: nesting loops past the limit of 1024"),
    ] {
        let ir = format!("define void @f(ptr %p, float %x, i1 %c) {{;{body};ret void;}}");
        assert_eq!(error(&ir, "gfx942"), format!("{wanted} is not supported on gfx942, in function 'f'"));
    }
}
