//! Lanes that part and meet, warps that meet, calls and matrices.

use madcap_emu::float::{Format, Rounding};

use super::*;

pub const MATRIX_SAMPLES: &[&str] = &[
    "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0, %r1}, {%t, %t}, {%t}, {%t, %t}",
    "mma.sync.aligned.m8n8k16.row.col.s32.s8.u8.s32 {%r0, %r1}, {%t}, {%t}, {%t, %t}",
    "ldmatrix.sync.aligned.m8n8.x2.trans.b16 {%r0, %r1}, [%out]",
    "wmma.load.a.sync.aligned.row.m16n16k16.u8 {%r0, %r1}, [%out], 16",
    "shfl.sync.up.b32 %r0|%p0, %t, 1, 0, -1; bar.red.popc.u32 %r0, 1, 32, %p0; redux.sync.min.s32 %r0, %t, -1",
    ".shared .align 16 .b8 s[16]; cp.async.ca.shared.global [s], [%out], 16, 4; cp.async.wait_all",
];

#[test]
fn shuffles_respect_segments() {
    let shuffle = |rest: &str| results(32, "", &format!("shfl.sync.{rest}, -1;"));
    assert_eq!(shuffle("up.b32 %r0, %t, 3, 0x1800"), each(32, |t| if t % 8 >= 3 { t - 3 } else { t }));
    assert_eq!(shuffle("down.b32 %r0, %t, 3, 0x181f"), each(32, |t| if t % 8 < 5 { t + 3 } else { t }));
    assert_eq!(shuffle("bfly.b32 %r0, %t, 5, 31"), each(32, |t| t ^ 5));
    assert_eq!(shuffle("idx.b32 %r0, %t, 18, 0x101f"), each(32, |t| t & 16 | 2));
}

#[test]
fn votes_and_reductions_cover_their_members() {
    let halves =
        "setp.lt.u32 %p1, %t, 16; selp.b32 %r1, 0xffff, 0xffff0000, %p1; and.b32 %r2, %t, 3; setp.eq.u32 %p2, %r2, 0;";
    let run = |code: &str| results(32, "", &format!("{halves} {code}"));
    assert_eq!(run("vote.sync.ballot.b32 %r0, !%p2, %r1;"), each(32, |t| 0xEEEE << (t & 16)));
    assert_eq!(run("match.any.sync.b32 %r0, %r2, %r1;"), each(32, |t| 0x1111 << (t & 19)));
    assert_eq!(run("match.all.sync.b32 %r0, %r1, %r1;"), each(32, |t| 0xFFFF << (t & 16)));
    assert_eq!(run("redux.sync.add.u32 %r0, %t, %r1;"), each(32, |t| 120 + 16 * (t & 16)));
    assert_eq!(
        run("cvt.rn.f32.u32 %r3, %t; neg.f32 %r3, %r3; redux.sync.max.abs.f32 %r0, %r3, -1;"),
        each(32, |_| 31f32.to_bits())
    );
    assert_eq!(run("elect.sync %r0|%p0, %r1;"), each(32, |t| t & 16));
    assert_eq!(run("vote.sync.uni.pred %p0, %p1, %r1; selp.u32 %r0, 1, 0, %p0;"), each(32, |_| 1));
}

#[test]
fn lanes_on_both_sides_of_a_branch_meet_in_a_shuffle() {
    let body = "setp.lt.u32 %p1, %t, 16; @%p1 bra low; add.u32 %r1, %t, 100; shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; bra done;\n\
        low: shfl.sync.bfly.b32 %r0, %t, 16, 31, -1; done:";
    assert_eq!(results(32, "", body), each(32, |t| if t < 16 { t + 116 } else { t - 16 }));
}

#[test]
fn lanes_rejoin_after_a_block_that_is_out_of_line() {
    let body = "setp.lt.u32 %p1, %t, 5; @%p1 bra away; back: activemask.b32 %r0; bra done; away: bra back; done:";
    assert_eq!(results(32, "", body), each(32, |_| u32::MAX));
}

#[test]
fn a_lock_among_the_lanes_of_a_warp_makes_progress() {
    let body = "spin: atom.global.cas.b32 %r1, [lock], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra spin;\n\
        ld.global.u32 %r0, [count]; add.u32 %r2, %r0, 1; st.global.u32 [count], %r2; atom.global.exch.b32 %r1, [lock], 0;";
    let mut tickets = results(8, ".global .u32 lock, count;", body).unwrap();
    tickets.sort_unstable();
    assert_eq!(Ok(tickets), each(8, |t| t));
}

#[test]
fn barriers_count_votes_and_hand_over_data() {
    assert_eq!(results(70, "", "setp.ge.u32 %p1, %t, 9; bar.red.popc.u32 %r0, 0, !%p1;"), each(70, |_| 9));
    let body = "mov.u32 %r0, 0; setp.lt.u32 %p1, %t, 32; @%p1 bra consume; st.shared.u32 [s], 7; bar.arrive 3, 64; bra done;\n\
        consume: bar.sync 3, 64; ld.shared.u32 %r0, [s]; done:";
    assert_eq!(results(64, ".shared .u32 s;", body), each(64, |t| if t < 32 { 7 } else { 0 }));
}

#[test]
fn each_lane_recurses_and_dispatches_on_its_own() {
    let functions = ".func (.reg .b32 sum) triangle(.reg .b32 n) { .reg .pred p; .reg .b32 m; .local .u32 kept;\n\
        mov.u32 sum, 0; setp.eq.u32 p, n, 0; @p ret; st.local.u32 [kept], n; sub.u32 m, n, 1; call (sum), triangle, (m);\n\
        ld.local.u32 m, [kept]; add.u32 sum, sum, m; }\n.func (.reg .b32 r) twice(.reg .b32 n) { add.u32 r, n, n; }";
    let body = "and.b32 %r1, %t, 1; table: .branchtargets even, odd; brx.idx %r1, table;\n\
        even: mov.u64 %d1, triangle; bra go; odd: mov.u64 %d1, twice;\n\
        go: shape: .callprototype (.reg .b32 _) _ (.reg .b32 _); call (%r0), %d1, (%t), shape;";
    assert_eq!(results(40, functions, body), each(40, |t| if t % 2 == 0 { t * (t + 1) / 2 } else { 2 * t }));
}

#[test]
fn a_parameter_whose_address_is_taken_is_on_the_stack() {
    let function = ".func (.param .b32 r) pick(.param .align 4 .b8 a[12], .param .b32 i) { .reg .b32 x; .reg .b64 at;\n\
        ld.param.u32 x, [i]; mov.u64 at, a; mad.wide.u32 at, x, 4, at; ld.local.u32 x, [at]; st.param.u32 [r], x; }";
    let body = "{ .param .align 4 .b8 a[12]; .param .b32 i; .param .b32 r; st.param.u32 [a], 5; st.param.u32 [a+4], 6; st.param.u32 [a+8], 7;\n\
        st.param.u32 [i], %t; call (r), pick, (a, i); ld.param.u32 %r0, [r]; }";
    assert_eq!(results(3, function, body), Ok(vec![5, 6, 7]));
}

/// Copies row-major A (16 by 16) and B (16 by 8) to shared memory, loads them as a tuned kernel does, and multiplies.
#[test]
fn copied_and_loaded_tiles_multiply() {
    let body = "mad.wide.u32 %d1, %t, 16, %out; mov.u32 %r1, tiles; mad.lo.u32 %r2, %t, 16, %r1; setp.lt.u32 %p1, %t, 16;
        cp.async.cg.shared.global [%r2], [%d1], 16; @%p1 cp.async.cg.shared.global [%r2+512], [%d1+512], 16;
        cp.async.commit_group; cp.async.wait_group 0; bar.warp.sync -1;
        and.b32 %r3, %t, 15; and.b32 %r4, %t, 16; mad.lo.u32 %r5, %r3, 32, %r1; add.u32 %r5, %r5, %r4;
        ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r6, %r7, %r8, %r9}, [%r5];
        ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r10, %r11}, [%r2+512];
        mov.f32 %r0, 0.5;
        mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r12, %r13, %r14, %r15}, {%r6, %r7, %r8, %r9}, {%r10, %r11}, {%r0, %r0, %r0, %r0};
        mad.wide.u32 %d1, %t, 8, %out; st.v2.b32 [%d1], {%r12, %r13}; st.v2.b32 [%d1+256], {%r14, %r15};";
    let value = |index: usize| (index * index % 23) as f64 - 11.0;
    let half = |index| Format::F16.encode(value(index), Rounding::NearestEven) as u32;
    let input: Vec<_> = (0..192).map(|word| half(2 * word + 1) << 16 | half(2 * word)).collect();
    let run = |body: &str| run_ptx(&ptx_module(".shared .align 16 .b8 tiles[768];", body), launch(32, &input));
    let entry =
        |at: usize| (0..16).map(|k| value(at / 8 * 16 + k) * value(256 + k * 8 + at % 8)).sum::<f64>() as f32 + 0.5;
    assert_eq!(run(body).unwrap()[..128], (0..128).map(|at| entry(at).to_bits()).collect::<Vec<_>>());
    assert_fault(run(&body.replace("wait_group 0", "wait_group 1")), "a stored value depends on an undefined value");
}

/// A is 32 by 16 bytes in rows that are 20 apart, B is 16 by 8 in columns, and the product goes out in columns.
#[test]
fn wmma_follows_layouts_and_strides() {
    let body = "wmma.load.a.sync.aligned.row.m32n8k16.global.s8 {%r1, %r2, %r3, %r4}, [%out], 20;
        wmma.load.b.sync.aligned.col.m32n8k16.s8 {%r5}, [%out+640];
        wmma.mma.sync.aligned.row.col.m32n8k16.s32.s8.s8.s32 {%r6, %r7, %r8, %r9, %r10, %r11, %r12, %r13},
            {%r1, %r2, %r3, %r4}, {%r5}, {1, 1, 1, 1, 1, 1, 1, 1};
        wmma.store.d.sync.aligned.col.m32n8k16.s32 [%out], {%r6, %r7, %r8, %r9, %r10, %r11, %r12, %r13};";
    let value = |index: u32| (index * index + index / 7) as i8;
    let input: Vec<_> =
        (0..256).map(|word| u32::from_le_bytes([0, 1, 2, 3].map(|byte| value(4 * word + byte) as u8))).collect();
    let entry = |at: u32| {
        (0..16).map(|k| i32::from(value(at % 32 * 20 + k)) * i32::from(value(640 + at / 32 * 16 + k))).sum::<i32>() + 1
    };
    assert_eq!(run_ptx(&ptx_module("", body), launch(32, &input)), each(256, |at| entry(at) as u32));
}

#[test]
fn a_barrier_in_memory_holds_threads_phase_after_phase() {
    let round = |wait: &str| {
        format!(
            "{{ red.shared.add.u32 [sum], 1; mbarrier.arrive.shared.b64 %d1, [gate]; spin: {wait}; @!%p2 bra spin; }}"
        )
    };
    let body = [
        "setp.eq.u32 %p1, %t, 0; @%p1 mbarrier.init.shared.b64 [gate], 70; @%p1 st.shared.u32 [sum], 0; bar.sync 0;",
        &round("mbarrier.test_wait.shared.b64 %p2, [gate], %d1"),
        &round("mbarrier.try_wait.parity.shared.b64 %p2, [gate], 1"),
        "ld.shared.u32 %r0, [sum];",
    ];
    assert_eq!(results(70, ".shared .b64 gate; .shared .u32 sum;", &body.concat()), each(70, |_| 140));
}
