//! The rarer constructs and generic intrinsics, compiled and emulated on both vendors, against results worked out from
//! the language reference.

#[path = "common/execute.rs"]
mod execute;

use execute::{Job, words};

/// `%p` points at the words 10, 11, 12 and so on. `%a` and `%b` are the first two vectors there, `V` is their type, and
/// `%m` is the mask 0, 1, 0, 1, of type `M`. A body that gives a `%r` of type `V` has it stored at `%p`.
fn kernel(module: &str, body: &str) -> String {
    let store = if body.contains("%r =") { "store V %r, G %p" } else { "" };
    format!(
        "{module}
        define ptx_kernel void @k(G %p) {{
        entry:
          %q = getelementptr V, G %p, i32 1;%a = load V, G %p;%b = load V, G %q;%m = trunc V %a to M
          %x = load i32, G %p;%ps = getelementptr i32, G %p, V <i32 7, i32 5, i32 3, i32 5>
          {body};{store};ret void
        }}"
    )
    .replace('V', "<4 x i32>")
    .replace('M', "<4 x i1>")
    .replace('P', "<4 x G>")
    .replace('G', "ptr addrspace(1)")
    .replace(';', "\n")
}

fn job(ir: &str) -> Job<'_> {
    Job { ir, kernel: Some("k"), threads: 1, buffers: vec![words(10..42)], ..Job::default() }
}

#[track_caller]
fn check_with(module: &str, body: &str, wanted: &[i32]) {
    job(&kernel(module, body)).gives(&words(wanted.iter().map(|&word| word as u32)));
}

#[track_caller]
fn check(body: &str, wanted: &[i32]) {
    check_with("", body, wanted);
}

#[test]
fn rearranged_lanes() {
    for (call, wanted) in [
        ("stepvector()", [0, 1, 2, 3]),
        ("vector.reverse(V %a)", [13, 12, 11, 10]),
        ("vector.insert(V %a, <2 x i32> <i32 1, i32 2>, i64 2)", [10, 11, 1, 2]),
        ("vector.splice(V %a, V %b, i32 -1)", [13, 14, 15, 16]),
        ("vector.splice.left(V %a, V %b, i32 1)", [11, 12, 13, 14]),
        ("vector.splice.right(V %a, V %b, i32 1)", [13, 14, 15, 16]),
        ("vector.interleave2(<2 x i32> <i32 1, i32 2>, <2 x i32> <i32 3, i32 4>)", [1, 3, 2, 4]),
        ("experimental.vector.compress(V %a, M %m, V %b)", [11, 13, 16, 17]),
        ("vector.partial.reduce.add(V %a, V %b)", [24, 26, 28, 30]),
        ("matrix.transpose(V %a, i32 2, i32 2)", [10, 12, 11, 13]),
        ("matrix.multiply(V %a, V %b, i32 2, i32 2, i32 2)", [320, 349, 364, 397]),
        ("matrix.column.major.load(G %p, i64 5, i1 0, i32 2, i32 2)", [10, 11, 15, 16]),
    ] {
        check(&format!("%r = call V @llvm.{call}"), &wanted);
    }
    let wide = "%w = load <8 x i32>, G %p";
    check(&format!("{wide};%r = call V @llvm.vector.extract(<8 x i32> %w, i64 4)"), &[14, 15, 16, 17]);
    let halves = "%h = call {V, V} @llvm.vector.deinterleave2(<8 x i32> %w);%r = extractvalue {V, V} %h, 1";
    check(&format!("{wide};{halves}"), &[11, 13, 15, 17]);
    check("call void @llvm.matrix.column.major.store(V %b, G %p, i64 3, i1 0, i32 2, i32 2)", &[14, 15, 12, 16, 17]);
}

#[test]
fn searched_lanes() {
    for (call, wanted) in [
        ("get.active.lane.mask(i32 %x, i32 13)", [1, 1, 1, 0]),
        ("experimental.vector.match(V %a, <2 x i32> <i32 13, i32 10>, M %m)", [0, 0, 0, 1]),
        ("vp.icmp(V %a, V splat (i32 11), metadata !\"ugt\", M splat (i1 1), i32 4)", [0, 0, 1, 1]),
    ] {
        check(&format!("%n = call M @llvm.{call};%r = zext M %n to V"), &wanted);
    }
    for (call, wanted) in [
        ("experimental.cttz.elts(M %m, i1 0)", 1),
        ("experimental.vector.extract.last.active(V %b, M %m, i32 0)", 17),
        ("vp.reduce.add(i32 100, V %a, M %m, i32 3)", 111),
    ] {
        check(&format!("%n = call i32 @llvm.{call};store i32 %n, G %p"), &[wanted]);
    }
}

#[test]
fn masked_accesses() {
    for (call, wanted) in [
        ("masked.load(G %q, i32 4, M %m, V %a)", [10, 15, 12, 17]),
        ("masked.load(G null, M zeroinitializer, V %b)", [14, 15, 16, 17]),
        ("masked.gather(P align 4 %ps, M %m, V %a)", [10, 15, 12, 15]),
        ("masked.expandload(G %q, M %m, V %a)", [10, 14, 12, 15]),
        ("experimental.vp.strided.load(G %p, i32 8, M splat (i1 1), i32 4)", [10, 12, 14, 16]),
        ("vp.merge(M %m, V %a, V %b, i32 2)", [14, 11, 16, 17]),
        ("vp.sdiv(V %b, V splat (i32 -2), M splat (i1 1), i32 4)", [-7, -7, -8, -8]),
    ] {
        check(&format!("%r = call V @llvm.{call}"), &wanted);
    }
    for (call, wanted) in [
        ("masked.store(V %b, G %p, i32 16, M %m)", [10, 15, 12, 17, 14, 15]),
        ("masked.scatter(V %a, P %ps, M %m)", [10, 11, 12, 13, 14, 13]),
        ("masked.compressstore(V %b, G %p, M %m)", [15, 17, 12, 13, 14, 15]),
        ("vp.store(V %b, G %p, M %m, i32 3)", [10, 15, 12, 13, 14, 15]),
        ("experimental.vector.histogram.add(P %ps, i32 100, M %m)", [10, 11, 12, 13, 14, 215]),
        ("experimental.memset.pattern(G %q, i16 1, i32 4, i1 0)", [10, 11, 12, 13, 0x10001, 0x10001]),
        ("memmove.element.unordered.atomic(G align 4 %p, G align 4 %q, i32 8, i32 4)", [14, 15, 12, 13, 14, 15]),
    ] {
        check(&format!("call void @llvm.{call}"), &wanted);
    }
}

#[test]
fn masks_that_repeat_one_lane() {
    for (lane, loaded, stored) in [(0, [10, 11, 12, 13], [10, 11, 12, 13]), (1, [14, 15, 16, 17], [14, 15, 16, 17])] {
        let mask = format!("%all = shufflevector M %m, M poison, V splat (i32 {lane})");
        check(&format!("{mask};%r = call V @llvm.masked.load(G align 16 %q, M %all, V %a)"), &loaded);
        check(&format!("{mask};call void @llvm.masked.store(V %b, G %p, M %all)"), &stored);
    }
}

#[test]
fn transfers_of_a_run_time_length() {
    for (to, from, align) in [(1, 6, 1), (6, 1, 1), (4, 12, 4), (12, 4, 4), (66, 2, 2)] {
        for length in [0, 7, 16, 37] {
            let operands = format!(
                "%n = add i32 %x, {};%to = getelementptr i8, G %p, i32 {to};%from = getelementptr i8, G %p, i32 {from}",
                length as i32 - 10
            );
            let (mut moved, mut filled) = (words(10..42), words(10..42));
            moved.copy_within(from..from + length, to);
            filled[to..to + length].fill(0x5A);
            for (name, source, wanted) in
                [("memmove", format!("G align {align} %from"), moved), ("memset", "i8 90".into(), filled)]
            {
                let body = format!("{operands};call void @llvm.{name}(G align {align} %to, {source}, i32 %n, i1 0)");
                job(&kernel("", &body)).gives(&wanted);
            }
        }
    }
}

#[test]
fn lanes_of_less_than_a_byte() {
    check("%n = load <32 x i4>, G %q;%r = bitcast <32 x i4> %n to V", &[14, 15, 16, 17]);
    check("%n = load <64 x i1>, G %q;store <64 x i1> %n, G %p", &[14, 15, 12, 13]);
    check(
        "%n = load <20 x i4>, G %q;%s = shufflevector <20 x i4> %n, <20 x i4> poison, V <i32 0, i32 8, i32 17, i32 16>;%r = zext <4 x i4> %s to V",
        &[14, 15, 1, 0],
    );
    check("%n = load <4 x i2>, G %q;%r = sext <4 x i2> %n to V", &[-2, -1, 0, 0]);
    check("%n = load <8 x i4>, G %q;%s = add <8 x i4> %n, splat (i4 3);store <8 x i4> %s, G %p", &[0x3333_3331, 11]);
}

#[test]
fn short_exponents_are_signed() {
    check(
        "%e = trunc V %a to <4 x i8>;%n = sub <4 x i8> splat (i8 11), %e
        %f = call <4 x float> @llvm.ldexp(<4 x float> splat (float 64.0), <4 x i8> %n);%r = fptosi <4 x float> %f to V",
        &[128, 64, 32, 16],
    );
}

/// The blocks that an expansion adds must not disturb the phis and stack slots around it.
#[test]
fn masked_accesses_in_a_loop() {
    check(
        "%c = call V @llvm.masked.load(G %q, M %m, V %a);%slot = alloca V, addrspace(5);br label %loop;loop:
        %old = phi V [ %c, %entry ], [ %new, %loop ];%i = phi i32 [ 0, %entry ], [ %j, %loop ]
        %d = call V @llvm.masked.load(G %p, M %m, V zeroinitializer);%new = add V %old, %d;%j = add i32 %i, 1
        store volatile V %new, ptr addrspace(5) %slot
        %more = icmp ult i32 %j, %x;br i1 %more, label %loop, label %done;done:;%r = load V, ptr addrspace(5) %slot",
        &[10, 125, 12, 147],
    );
}

#[test]
fn fixed_point_and_carryless() {
    for (call, wanted) in [
        ("smul.fix(V %a, V splat (i32 -6), i32 2)", [-15, -17, -18, -20]),
        ("umul.fix.sat(V %a, V <i32 4, i32 -1, i32 0, i32 1>, i32 1)", [20, -1, 0, 6]),
        ("sdiv.fix.sat(V %a, V <i32 -1, i32 1, i32 1024, i32 -32>, i32 28)", [i32::MIN, i32::MAX, 12 << 18, -13 << 23]),
        ("udiv.fix(V %a, V splat (i32 4), i32 3)", [20, 22, 24, 26]),
        ("clmul(V %a, V splat (i32 3))", [30, 29, 20, 23]),
    ] {
        check(&format!("%r = call V @llvm.{call}"), &wanted);
    }
}

#[test]
fn constrained_and_directed_rounding() {
    let modes = "metadata !\"round.dynamic\", metadata !\"fpexcept.strict\"";
    check(
        &format!(
            "%f = call <4 x float> @llvm.experimental.constrained.sitofp(V %a, {modes})
            %g = call <4 x float> @llvm.experimental.constrained.fmul(<4 x float> %f, <4 x float> splat (float 0.25), {modes})
            %h = call <4 x float> @llvm.experimental.constrained.trunc(<4 x float> %g, metadata !\"fpexcept.strict\")
            %r = fptosi <4 x float> %h to V"
        ),
        &[2, 2, 3, 3],
    );
    let inputs = "%f = uitofp V %a to <4 x float>;%g = fmul <4 x float> %f, <float 8192.0, float -187.0, float 1.0, float 0x3D70000000000000>";
    for (mode, wanted) in [
        ("upward", [0x7C00, 0xE804, 0x4A00, 1]),
        ("downward", [0x7BFF, 0xE805, 0x4A00, 0]),
        ("towardzero", [0x7BFF, 0xE804, 0x4A00, 0]),
    ] {
        let call = format!("%h = call <4 x half> @llvm.fptrunc.round(<4 x float> %g, metadata !\"round.{mode}\")");
        check(&format!("{inputs};{call};%i = bitcast <4 x half> %h to <4 x i16>;%r = zext <4 x i16> %i to V"), &wanted);
    }
}

#[test]
fn variadic_functions() {
    let function = "define i32 @f(i32 %n, ...) noinline {
        %list = alloca ptr;%copy = alloca ptr;call void @llvm.va_start(ptr %list)
        %a = va_arg ptr %list, i32;call void @llvm.va_copy(ptr %copy, ptr %list);%b = va_arg ptr %list, double
        %c = va_arg ptr %list, i32;%d = va_arg ptr %copy, double;call void @llvm.va_end(ptr %list)
        %e = fadd double %b, %d;%f = fptosi double %e to i32;%g = mul i32 %a, %f;%h = sub i32 %g, %c
        %i = add i32 %h, %n;ret i32 %i;}";
    check_with(function, "%n = call i32 (i32, ...) @f(i32 100, i32 %x, double 2.5, i32 7);store i32 %n, G %p", &[143]);
    let object = "%s = alloca {i32, i32};store <2 x i32> <i32 0, i32 1074003968>, ptr %s, align 4";
    let call = "%n = call i32 (i32, ...) @f(i32 100, i32 %x, ptr byval({double}) align 4 %s, i32 7)";
    check_with(function, &format!("{object};{call};store i32 %n, G %p"), &[143]);
}

#[test]
fn variables_in_cycles() {
    let variables = "@one = internal addrspace(1) global {G, i32} {G @two, i32 1}
        @two = addrspace(1) global {G, i32} {G @one, i32 2};@self = internal addrspace(1) global G @self";
    let body = "%s = load volatile G, G @self;%same = icmp eq G %s, @self;%t = load volatile G, G @two
        %u = load volatile G, G %t;%at = getelementptr i8, G %u, i32 8;%n = load volatile i32, G %at
        %o = select i1 %same, i32 %n, i32 0;store i32 %o, G %p";
    check_with(variables, body, &[2]);
}

#[test]
fn atomics_of_128_bits() {
    for (body, wanted) in [
        (
            "%o = atomicrmw xchg G %q, i128 -2 seq_cst;store atomic i128 %o, G %p release, align 16",
            [14, 15, 16, 17, -2, -1],
        ),
        ("%o = atomicrmw sub G %p, i128 11 monotonic", [-1, 10, 12, 13, 14, 15]),
        (
            "%o = load atomic i128, G %q acquire, align 16;%c = cmpxchg G %q, i128 %o, i128 1 acq_rel acquire",
            [10, 11, 12, 13, 1, 0],
        ),
        ("%c = cmpxchg G %p, i128 47244640266, i128 1 monotonic monotonic", [10, 11, 12, 13, 14, 15]),
        (
            "%f = bitcast V %b to <4 x float>;%o = atomicrmw fadd G %p, <4 x float> %f monotonic",
            [24, 26, 28, 30, 14, 15],
        ),
        (
            "%o = load atomic fp128, G %q acquire, align 16;store atomic fp128 %o, G %p release, align 16",
            [14, 15, 16, 17, 14, 15],
        ),
    ] {
        assert_eq!(
            job(&kernel("", body)).run(("sm_90", 3))[..24],
            words(wanted.map(|word: i32| word as u32)),
            "{body}"
        );
    }
}
