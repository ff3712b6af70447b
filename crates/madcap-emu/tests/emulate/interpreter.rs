//! The IR interpreter.

use madcap_emu::interpret::{self, Vendor};
use madcap_ir::DataLayout;

use super::*;

/// What each thread leaves in `%r`. `%t` is the thread.
fn interpret(vendor: Vendor, threads: u32, declarations: &str, body: &str) -> Result<Vec<u32>, String> {
    let (layout, convention, thread) = match vendor {
        Vendor::Nvidia => (DataLayout::nvptx(64, false), "ptx_kernel", "nvvm.read.ptx.sreg.tid.x"),
        Vendor::Amd => (DataLayout::amdgcn(), "amdgpu_kernel", "amdgcn.workitem.id.x"),
    };
    let text = format!(
        "{declarations}\ndefine {convention} void @k(ptr %out) {{\nentry:\n%t = call i32 @llvm.{thread}()\n{}\n\
         %own = getelementptr i32, ptr %out, i32 %t\nstore i32 %r, ptr %own\nret void\n}}",
        body.replace("; ", "\n")
    );
    let (source, mut run) = (Source::new("k.ll", text.as_bytes()), launch(threads, &vec![0; threads as usize]));
    let outcome = madcap_llvm::read(source, layout)
        .and_then(|(module, functions)| interpret::run(source, &module, &functions, vendor, &mut run));
    outcome.map(|()| words(&run)).map_err(|error| error.to_string())
}

#[test]
fn operations_follow_the_language_reference() {
    for (body, wanted) in [
        ("%a = call i7 @llvm.sadd.sat.i7(i7 60, i7 60); %r = sext i7 %a to i32", 63),
        ("%a = call i24 @llvm.fshl.i24(i24 1, i24 -1, i24 28); %r = zext i24 %a to i32", 0x1F),
        (
            "%a = sdiv i200 -100000000000000000000000000000007, 10000000000000000000000000000000; %r = trunc i200 %a to i32",
            -10,
        ),
        ("%a = call i128 @llvm.cttz.i128(i128 -18446744073709551616, i1 false); %r = trunc i128 %a to i32", 64),
        (
            "%a = call {i64, i1} @llvm.umul.with.overflow.i64(i64 -1, i64 -1); %b = extractvalue {i64, i1} %a, 1; %r = zext i1 %b to i32",
            1,
        ),
        ("%a = uitofp i128 1267650675786093127411026624513 to float; %r = bitcast float %a to i32", 0x7180_0001),
        ("%r = call i32 @llvm.fptosi.sat.i32.f64(double -1.0e20)", i32::MIN),
        ("%a = frem float 1.0e10, 7.0; %r = fptosi float %a to i32", 4),
        ("%a = bitcast <4 x i3> <i3 1, i3 2, i3 3, i3 -1> to i12; %r = zext i12 %a to i32", 0o7321),
        (
            "%p = alloca i32; store i32 -1, ptr %p; store <4 x i4> <i4 1, i4 2, i4 3, i4 4>, ptr %p; %r = load i32, ptr %p",
            -0xBCDF,
        ),
        (
            "%a = insertelement <2 x i16> poison, i16 7, i32 1; %b = bitcast <2 x i16> %a to i32; %r = lshr i32 %b, 16",
            7,
        ),
        ("%a = insertvalue {i8, [2 x i32]} poison, i32 9, 1, 1; %r = extractvalue {i8, [2 x i32]} %a, 1, 1", 9),
        ("%a = atomicrmw udec_wrap ptr %out, i32 5 monotonic; %r = load i32, ptr %out", 5),
        ("%a = call float @llvm.nvvm.div.rz.f(float 1.0, float 3.0); %r = bitcast float %a to i32", 0x3EAA_AAAA),
    ] {
        assert_eq!(interpret(Vendor::Nvidia, 1, "", body), Ok(vec![wanted as u32]), "{body}");
    }
}

#[test]
fn undefined_behaviour_is_caught() {
    for (body, fault) in [
        (
            "%r = add nsw i32 %t, 2147483647",
            "thread (1,0,0) of block (0,0,0): a stored value depends on an undefined value",
        ),
        ("%r = shl i32 1, 32", "a stored value"),
        ("%r = fptoui float -1.0 to i32", "a stored value"),
        ("%r = udiv i32 1, %t", "division by zero"),
        ("%r = add i32 0, 0; br i1 undef, label %next, label %next; next:", "a branch"),
        ("%p = alloca i16; %r = load i32, ptr %p, align 2", "out-of-bounds 4-byte load"),
        ("%r = load i32, ptr %out, align 512", "misaligned"),
        ("br label %again; again:; %r = add i32 0, 0; br i1 true, label %again, label %done; done:", "step limit"),
        ("%r = call i32 @llvm.nvvm.read.ptx.sreg.pm0()", "'llvm.nvvm.read.ptx.sreg.pm0' is not emulated"),
        (
            "%r = add i32 0, 0; %c = icmp eq i32 %t, 0; br i1 %c, label %wait, label %done; wait:; call void @llvm.nvvm.barrier0(); br label %done; done:",
            "thread (1,0,0) has exited",
        ),
    ] {
        assert_fault(interpret(Vendor::Nvidia, 2, "", body), fault);
    }
}

#[test]
fn threads_meet_at_barriers_and_shuffles() {
    let body = "%p = getelementptr i32, ptr addrspace(3) @s, i32 %t; store i32 %t, ptr addrspace(3) %p; call void @llvm.nvvm.barrier0(); \
        %u = sub i32 63, %t; %q = getelementptr i32, ptr addrspace(3) @s, i32 %u; %v = load i32, ptr addrspace(3) %q; \
        %r = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %v, i32 1, i32 31)";
    assert_eq!(
        interpret(Vendor::Nvidia, 64, "@s = addrspace(3) global [64 x i32] undef", body),
        each(64, |t| 63 - (t ^ 1))
    );
}

/// Thread `t` goes round `t % 4 + 1` times, and skips the ballot in the first round if `t` is odd.
#[test]
fn a_wave_stays_in_step_through_loops() {
    let body = "%last = and i32 %t, 3; %odd = and i32 %t, 1; br label %loop; \
        done:; %all = call i64 @llvm.amdgcn.ballot.i64(i1 true); %n = call i64 @llvm.ctpop.i64(i64 %all); %m = trunc i64 %n to i32; br label %end; \
        loop:; %i = phi i32 [0, %entry], [%next, %loop], [%next, %vote]; %sum = phi i32 [0, %entry], [%sum, %loop], [%more, %vote]; \
        %next = add i32 %i, 1; %skips = icmp ult i32 %i, %odd; br i1 %skips, label %loop, label %vote; \
        vote:; %b = call i64 @llvm.amdgcn.ballot.i64(i1 true); %c = call i64 @llvm.ctpop.i64(i64 %b); %d = trunc i64 %c to i32; \
        %more = add i32 %sum, %d; %stays = icmp ult i32 %i, %last; br i1 %stays, label %loop, label %done; \
        end:; %r = add i32 %more, %m";
    assert_eq!(
        interpret(Vendor::Amd, 64, "", body),
        each(64, |t| 64 + [32, 48, 32 + 48 + 32, 48 + 32 + 16][t as usize % 4])
    );
}

#[test]
fn variadic_arguments_come_in_order() {
    let function = "define i32 @last(i32 %n, ...) {\n%list = alloca ptr\ncall void @llvm.va_start.p0(ptr %list)\n\
        %a = va_arg ptr %list, i32\n%b = va_arg ptr %list, double\n%c = va_arg ptr %list, i32\nret i32 %c\n}";
    let body = "%r = call i32 (i32, ...) @last(i32 0, i32 1, double 2.0, i32 %t)";
    assert_eq!(interpret(Vendor::Nvidia, 3, function, body), each(3, |t| t));
}
