//! Each check of the PTX emulator: what it must catch, and the like code that it must let through.

use madcap_emu::Check;

use super::*;

#[test]
fn a_fault_names_the_kernel_thread_instruction_and_source_line() {
    let text = ptx_module(".file 1 \"add.cu\"", ".loc 1 12 5\n  st.global.u32  [%own], %t;");
    assert_eq!(
        run_ptx(&text, launch(40, &[0; 35])).unwrap_err(),
        "k.ptx:9:3: error: kernel 'k', thread (35,0,0) of block (0,0,0): \
         out-of-bounds 4-byte store at offset 140 of 'out' (140 bytes of global memory)\n  st.global.u32  [%own], %t;\n  ^\n\
         note: the instruction is 'st.global.u32 [%own], %t', in 'k'\nnote: its source is add.cu:12:5"
    );
}

#[test]
fn accesses_stay_in_their_object_and_space() {
    let declarations = ".shared .u32 a[4], b[4]; .const .u32 c;";
    for (body, fault) in [
        ("ld.shared.u32 %r0, [a+16];", "out-of-bounds 4-byte load at offset 16 of 'a'"),
        (".local .u32 l; ld.local.u32 %r0, [l+-4];", "at offset -4 of 'l'"),
        ("ld.u32 %r0, [%out+2];", "misaligned 4-byte load"),
        ("ld.v2.u32 {%r0, %r1}, [%out+4];", "is not a multiple of 8"),
        ("mov.u64 %d1, a; ld.u32 %r0, [%d1];", "where global memory holds nothing"),
        ("cvta.shared.u64 %d1, a; ld.global.u32 %r0, [%d1];", "where global memory holds nothing"),
        ("cvta.const.u64 %d1, c; st.u32 [%d1], 1;", "which is read-only"),
        (".local .u32 l; cvta.local.u64 %d1, l; atom.add.u32 %r0, [%d1], 1;", "atomics work only on global and shared"),
        ("ld.param.u32 %r0, [out+8];", "out-of-bounds"),
    ] {
        assert_fault(results(4, declarations, body), fault);
    }
}

#[test]
fn undefined_bits_are_followed_to_their_use() {
    for (body, fault) in [
        ("add.u32 %r0, %r1, 1;", "a stored value"),
        ("setp.lt.u32 %p1, %t, 3; @%p1 mov.u32 %r0, 1;", "thread (3,0,0)"),
        ("setp.eq.u32 %p1, %r1, 5; @%p1 bra next; next: mov.u32 %r0, 1;", "a branch"),
        ("mad.wide.u32 %d1, %r1, 4, %out; ld.u32 %r0, [%d1];", "an address"),
        ("mov.u32 %r0, 1; @%p1 mov.u32 %r0, 2;", "a stored value"),
        (".local .u32 l; st.local.u32 [l], %r1; ld.local.u32 %r0, [l];", "a stored value"),
        ("shfl.sync.idx.b32 %r0, %t, 9, 31, -1;", "a stored value"),
        ("addc.u32 %r0, 1, 2;", "a stored value"),
    ] {
        let outcome = results(4, "", body);
        assert_fault(outcome.clone(), fault);
        assert_fault(outcome, "depends on an undefined value");
    }
}

#[test]
fn undefined_bits_that_are_dropped_do_no_harm() {
    for body in [
        "mov.b16 %h1, 7; mov.b32 %r1, {%h1, %h2}; and.b32 %r0, %r1, 0xffff;",
        "prmt.b32 %r1, 6, %r2, 0x4440; add.u32 %r1, %r1, 1; cvt.u32.u8 %r0, %r1;",
        "mov.pred %p1, 0; and.pred %p1, %p1, %p2; selp.u32 %r0, %r1, 7, %p1;",
        ".local .u64 l; mov.u32 %r1, 7; st.local.v2.u32 [l], {%r2, %r1}; ld.local.u64 %d1, [l]; mov.b64 {_, %r0}, %d1;",
    ] {
        assert_eq!(results(4, "", body), each(4, |_| 7), "{body}");
    }
}

#[test]
fn every_thread_must_reach_a_barrier() {
    let run = |body: &str| {
        results(64, "", &format!("mov.u32 %r0, 1; setp.lt.u32 %p1, %t, 16; setp.lt.u32 %p2, %t, 32; {body}"))
    };
    assert_fault(run("@%p1 bar.sync 0;"), "not all threads reach this barrier: thread (16,0,0) has exited");
    assert_fault(run("@%p2 bar.sync 0;"), "thread (32,0,0) has exited");
    assert_fault(run("@%p1 bar.sync 0; @!%p1 bar.sync 0;"), "waits at another");
    assert_fault(run("@%p2 bar.sync 0; @!%p2 bar.sync 1;"), "thread (32,0,0) waits at another");
    assert_fault(run("bar.sync 0, 96;"), "more threads than the block has");
    assert_fault(run("@%p1 bar.warp.sync -1; bar.sync 0;"), "not all lanes reach this instruction");
    assert_fault(run("bar.warp.sync 1;"), "lane 1 is not in its own member mask");
    assert_eq!(run("@%p1 barrier.sync 0; @!%p1 barrier.sync 0;"), each(64, |_| 1));
}

#[test]
fn checks_can_be_skipped() {
    for (check, body) in [
        (Check::Alignment, "ld.u32 %r0, [%out+1];"),
        (Check::Undefined, "st.u32 [%out], %r0;"),
        (Check::Barrier, "setp.lt.u32 %p1, %t, 3; @%p1 bar.sync 0;"),
    ] {
        let (text, mut run) = (ptx_module("", body), launch(64, &[0; 2]));
        assert!(run_ptx(&text, run.clone()).is_err());
        run.launch.skipped_checks.push(check);
        assert!(run_ptx(&text, run).is_ok(), "{body}");
    }
}

#[test]
fn runaways_stop() {
    assert_fault(results(64, "", "again: bra again;"), "past the step limit of 200000");
    assert_fault(results(64, "", "again: bar.sync 0; bra again;"), "past the step limit");
    assert_fault(results(1, ".func f() { call f; }", "call f;"), "stack overflow");
}

#[test]
fn what_is_not_emulated_is_named_when_it_is_reached() {
    let texture = "tex.1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%out, {%t}];";
    assert_fault(results(1, "", texture), "'tex.1d.v4.f32.s32' is not emulated");
    assert_fault(results(1, "", "add.novel.s32 %r0, 1, 2;"), "'add.novel.s32' is not emulated");
    assert_eq!(results(1, "", &format!("mov.u32 %r0, 1; bra past; {texture} past:")), Ok(vec![1]));
}

#[test]
fn mistakes_in_the_text_are_refused_before_the_run() {
    for (body, error) in [
        ("add.u32 %r0, %r99, 1;", "k.ptx:8:1: error: '%r99' is not declared"),
        ("add.u32 %r0, %d1, 1;", "expected a register of 32 bits, found one of 64"),
        ("add.u32 %r0, 1;", "too few operands"),
        ("bra nowhere;", "'nowhere' is not a label"),
        ("a: a:", "'a' is defined twice"),
        (".shared .b8 huge[99999999999];", "past its limit"),
        (&"{".repeat(1000), "nest more than 100 deep"),
    ] {
        assert_fault(results(1, "", body), error);
    }
}
