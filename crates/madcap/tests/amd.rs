//! What only AMD GPUs have, compiled and emulated.

use madcap::run::{Argument, Buffer, Launch, Run, emulate};
use madcap::{Options, Source};

const THREADS: u32 = 64;

/// Runs a kernel's body, with any functions after `---`, on each GPU.
/// It has `%t`, and `%in` and `%out` with a dword for each thread; `in[t]` is `100 + t`.
fn check(gpus: &[&str], body: &str, wanted: impl Fn(u32) -> u32) {
    check_within(None, gpus, body, wanted)
}

fn check_within(max_vgprs: Option<u32>, gpus: &[&str], body: &str, wanted: impl Fn(u32) -> u32) {
    let (body, functions) = body.split_once("---").unwrap_or((body, ""));
    let ir = format!(
        "define amdgpu_kernel void @k(ptr addrspace(1) inreg %in, ptr addrspace(1) inreg %out) {{
          %t = call i32 @llvm.amdgcn.workitem.id.x()
          {body}
          %to = getelementptr i32, ptr addrspace(1) %out, i32 %t
          store i32 %r, ptr addrspace(1) %to
          ret void\n}}\n{functions}"
    );
    let dwords = |of: &dyn Fn(u32) -> u32| (0..THREADS).flat_map(|t| of(t).to_le_bytes()).collect::<Vec<_>>();
    for gpu in gpus {
        let options = Options { max_vgprs, ..Options::loadable(gpu) };
        let code =
            madcap::compile(Source::new("k.ll", ir.as_bytes()), &options).unwrap_or_else(|error| panic!("{error}"));
        let buffers = [("in", dwords(&|t| 100 + t)), ("out", dwords(&|_| 0))]
            .map(|(name, bytes)| Buffer { name: name.into(), bytes });
        let mut run = Run::new(
            Launch::new([1; 3], [THREADS, 1, 1]),
            vec![Argument::Buffer(0), Argument::Buffer(1)],
            buffers.into(),
        );
        emulate(Source::new("k", &code), &mut run).unwrap_or_else(|error| panic!("{gpu}: {error}"));
        assert_eq!(run.buffers[1].bytes, dwords(&wanted), "{gpu}");
    }
}

#[test]
fn each_lane_may_have_its_own_buffer() {
    let body = "%row = and i32 %t, 48
        %base = getelementptr i32, ptr addrspace(1) %in, i32 %row
        %buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %base, i16 0, i64 64, i32 822243328)
        %skip = and i32 %t, 4
        %r = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 8, i32 %skip, i32 0)";
    check(&["gfx1030", "gfx1100", "gfx1201"], body, |t| 100 + (t & 48) + 2 + (t & 4) / 4);
}

#[test]
fn a_branch_reaches_over_a_long_body() {
    let steps = 40_000;
    let chain: String = (0..steps)
        .map(|step| format!("%x{} = call i32 @llvm.fshl.i32(i32 %x{step}, i32 %x{step}, i32 %t)\n", step + 1))
        .collect();
    let body = format!(
        "br label %top\ntop:\n%x0 = phi i32 [ 1, %0 ], [ %x{steps}, %top ]\n%i = phi i32 [ 0, %0 ], [ %next, %top ]
        {chain}%next = add i32 %i, 1\n%again = icmp ult i32 %next, 2\nbr i1 %again, label %top, label %done\ndone:\n%r = add i32 %x{steps}, %t"
    );
    check(&["gfx900", "gfx1201"], &body, |t| 1u32.rotate_left(2 * steps * t) + t);
}

#[test]
fn eight_bit_floats_go_there_and_back() {
    let body = "%byte = shl i32 %t, 8
        %wide = call float @llvm.amdgcn.cvt.f32.fp8(i32 %byte, i32 1)
        %r = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float 0.0, float %wide, i32 7, i1 true)";
    check(&["gfx942", "gfx950", "gfx1201"], body, |t| t << 24 | 7);
}

#[test]
fn inline_assembly_gets_the_registers_that_it_names() {
    let body = r#"%sum = call i32 asm "v_mov_b32 v2, 5\0Av_mul_u32_u24 v1, v0, v2", "={v1},{v0},~{v2}"(i32 %t)
        %r = add i32 %sum, %t"#;
    check(&["gfx600", "gfx942", "gfx1100"], body, |t| 6 * t);
}

#[test]
fn a_large_result_comes_back_through_the_stack() {
    let body = "%all = call [40 x i32] @spread(i32 %t)
        %r = extractvalue [40 x i32] %all, 39
        ---
        define [40 x i32] @spread(i32 %x) {
          %y = mul i32 %x, 3
          %all = insertvalue [40 x i32] zeroinitializer, i32 %y, 39
          ret [40 x i32] %all
        }";
    check(&["gfx600", "gfx942", "gfx1030"], body, |t| 3 * t);
}

const ALL: &[&str] = &["gfx600", "gfx803", "gfx900", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1201"];

#[test]
fn inreg_arguments_overflow_into_vector_registers() {
    let body = "%u = call i32 @llvm.amdgcn.workgroup.id.x()
        %first = add i32 %u, 7
        %some = insertelement <20 x i32> splat (i32 2), i32 %first, i32 0
        %all = insertelement <20 x i32> %some, i32 1000, i32 19
        %r = call i32 @sum(i32 %t, <20 x i32> inreg %all, <3 x i16> <i16 1, i16 2, i16 30>)
        ---
        define i32 @sum(i32 %x, <20 x i32> inreg %all, <3 x i16> %odd) noinline {
          %total = call i32 @llvm.vector.reduce.add.v20i32(<20 x i32> %all)
          %third = extractelement <3 x i16> %odd, i32 2
          %factor = zext i16 %third to i32
          %y = mul i32 %x, %factor
          %r = add i32 %total, %y
          ret i32 %r
        }";
    check(ALL, body, |t| 1043 + 30 * t);
}

#[test]
fn a_dynamic_slot_has_room_for_the_greatest_size_and_survives_a_call() {
    let body = "%r = call i32 @outer(i32 %t)
        ---
        define i32 @outer(i32 %t) noinline {
          %n = add i32 %t, 1
          %a = alloca i32, i32 %n, align 64, addrspace(5)
          %b = alloca i32, i32 %n, addrspace(5)
          %last = getelementptr i32, ptr addrspace(5) %a, i32 %t
          store volatile i32 %t, ptr addrspace(5) %last
          store volatile i32 500, ptr addrspace(5) %b
          %z = call i32 @inner([40 x i32] zeroinitializer)
          %x = load volatile i32, ptr addrspace(5) %last
          %y = load volatile i32, ptr addrspace(5) %b
          %bits = ptrtoint ptr addrspace(5) %a to i32
          %low = and i32 %bits, 63
          %s = add i32 %x, %y
          %u = add i32 %s, %low
          %r = add i32 %u, %z
          ret i32 %r
        }
        define i32 @inner([40 x i32] %all) noinline {
          %r = extractvalue [40 x i32] %all, 39
          ret i32 %r
        }";
    check(ALL, body, |t| 500 + t);
}

#[test]
fn fat_pointers_are_bounded_whether_or_not_lanes_share_a_descriptor() {
    for (row, start) in [("0", 0), ("%t", 48)] {
        let body = format!(
            "%row = and i32 {row}, 48
            %base = getelementptr i32, ptr addrspace(1) %in, i32 %row
            %buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %base, i16 0, i64 16, i32 822243328)
            %fat = addrspacecast ptr addrspace(8) %buffer to ptr addrspace(7)
            %skip = and i32 %t, 3
            %from = getelementptr i32, ptr addrspace(7) %fat, i32 %skip
            %end = getelementptr i32, ptr addrspace(7) %fat, i32 6
            br label %top
            top:
            %at = phi ptr addrspace(7) [ %from, %0 ], [ %next, %top ]
            %sum = phi i32 [ 0, %0 ], [ %r, %top ]
            %x = load i32, ptr addrspace(7) %at
            %r = add i32 %sum, %x
            %next = getelementptr i32, ptr addrspace(7) %at, i32 1
            %again = icmp ne ptr addrspace(7) %next, %end
            br i1 %again, label %top, label %done
            done:"
        );
        check(&["gfx900", "gfx1030", "gfx1100", "gfx1201"], &body, |t| {
            (t & 3..4).map(|index| 100 + (t & start) + index).sum()
        });
    }
}

#[test]
fn a_reduction_sees_only_the_active_lanes() {
    let body = "%takes_part = icmp ult i32 %t, 10
        br i1 %takes_part, label %some, label %all
        some:
        %sum = call i32 @llvm.amdgcn.wave.reduce.add.i32(i32 %t, i32 0)
        %less = sub i32 %t, 3
        %least = call i32 @llvm.amdgcn.wave.reduce.min.i32(i32 %less, i32 0)
        %both = mul i32 %sum, %least
        br label %all
        all:
        %r = phi i32 [ %both, %some ], [ 0, %0 ]";
    check(ALL, body, |t| if t < 10 { -135i32 as u32 } else { 0 });
}

#[test]
fn a_shuffle_reads_any_lane() {
    let body = "%lane = xor i32 %t, 21
        %within = and i32 %lane, 31
        %x = and i32 %t, 31
        %r = call i32 @llvm.amdgcn.wave.shuffle.i32(i32 %x, i32 %within)";
    check(ALL, body, |t| (t ^ 21) & 31);
}

#[test]
fn matrix_products_accumulate_round_a_loop_and_through_spills() {
    let body = "%x = uitofp i32 %t to float
        br label %top
        top:
        %i = phi i32 [ 0, %0 ], [ %next, %top ]
        %c = phi <32 x float> [ splat (float 100.0), %0 ], [ %d, %top ]
        %e = phi <32 x float> [ zeroinitializer, %0 ], [ %c, %top ]
        %f = phi <32 x float> [ zeroinitializer, %0 ], [ %g, %top ]
        %d = call <32 x float> @llvm.amdgcn.mfma.f32.32x32x1f32(float 2.0, float 3.0, <32 x float> %c, i32 0, i32 0, i32 0)
        %g = call <32 x float> @llvm.amdgcn.mfma.f32.32x32x1f32(float 1.0, float 1.0, <32 x float> %e, i32 0, i32 0, i32 0)
        %next = add i32 %i, 1
        %again = icmp ult i32 %next, 5
        br i1 %again, label %top, label %done, !llvm.loop !0
        done:
        %both = fadd <32 x float> %d, %f
        %total = call float @llvm.vector.reduce.fadd.v32f32(float %x, <32 x float> %both)
        %r = fptoui float %total to i32
        ---
        !0 = distinct !{!0, !1}
        !1 = !{!\"llvm.loop.unroll.disable\"}";
    check(&["gfx908", "gfx90a", "gfx942"], body, |t| t + 32 * (130 + 113));
}

#[test]
fn inline_assembly_takes_accumulators_m0_and_the_stack_registers() {
    let body = r#"%slot = alloca i32, addrspace(5)
        store volatile i32 %t, ptr addrspace(5) %slot
        %a = call i32 asm sideeffect "v_accvgpr_write_b32 $0, $1\0As_nop 4", "=a,v"(i32 %t)
        %m = call i32 asm sideeffect "s_add_u32 m0, m0, $2", "={m0},{m0},n"(i32 5, i32 2)
        %s = call i32 asm sideeffect "s_mov_b32 s0, 0\0As_mov_b32 s1, 90", "={s1},~{s0}"()
        %back = load volatile i32, ptr addrspace(5) %slot
        %x = mul i32 %a, %m
        %y = add i32 %x, %s
        %r = add i32 %y, %back"#;
    check(&["gfx908", "gfx90a", "gfx950"], body, |t| 8 * t + 90);
}

#[test]
fn scalars_spill_to_the_stack_once_the_lanes_run_out() {
    let count = 500;
    let make = |index| format!("%s{index} = call i32 asm sideeffect \"s_mov_b32 $0, {index}\", \"=s\"()\n");
    let take = |index| {
        format!(
            "%x{} = call i32 asm sideeffect \"v_xor_b32 $0, $1, $2\", \"=v,s,v\"(i32 %s{index}, i32 %x{index})\n",
            index + 1
        )
    };
    let (made, taken): (String, String) = (0..count).map(|index| (make(index), take(index))).unzip();
    let body = format!(
        "{made}%x0 = add i32 %t, 0\n%odd = trunc i32 %t to i1\nbr i1 %odd, label %some, label %all
        some:\n{taken}br label %all\nall:\n%r = phi i32 [ %x{count}, %some ], [ %s499, %0 ]"
    );
    check_within(Some(16), ALL, &body, |t| if t % 2 == 1 { (0..count).fold(t, |x, index| x ^ index) } else { 499 });
}

#[test]
fn a_load_goes_straight_to_lds() {
    let body = "%from = getelementptr i32, ptr addrspace(1) %in, i32 %t
        call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) @tile, i32 4, i32 0, i32 0)
        %other = xor i32 %t, 63
        %at = getelementptr i32, ptr addrspace(3) @tile, i32 %other
        %r = load i32, ptr addrspace(3) %at
        ---
        @tile = addrspace(3) global [64 x i32] poison";
    check(&["gfx900", "gfx942"], body, |t| 163 - t);
}

#[test]
fn a_reciprocal_of_all_ones_is_rounded_up() {
    let body = "%wide = zext i32 %t to i64
        %exponent = shl i64 %wide, 52
        %bits = or i64 %exponent, u0x400FFFFFFFFFFFFF
        %x = bitcast i64 %bits to double
        %y = fdiv double 1.0, %x
        %back = bitcast double %y to i64
        %r = trunc i64 %back to i32";
    check(ALL, body, |_| 1);
}

/// As ocml's `add_rtp` and `add_rtn` do it. The two sums differ by one in their last place.
#[test]
fn constrained_operations_stay_under_their_rounding_mode() {
    let sum = |name, mode| {
        format!(
            "call void @llvm.amdgcn.s.setreg(i32 2049, i32 {mode})
            %{name}.sum = call float @llvm.experimental.constrained.fadd.f32(float 1.0, float 0x3E10000000000000, metadata !\"round.dynamic\", metadata !\"fpexcept.strict\")
            call void @llvm.amdgcn.s.setreg(i32 2049, i32 0)
            %{name} = bitcast float %{name}.sum to i32\n"
        )
    };
    check(
        &["gfx803", "gfx942", "gfx1100", "gfx1201"],
        &(sum("up", 1) + &sum("down", 2) + "%r = sub i32 %up, %down"),
        |_| 1,
    );
}

#[test]
fn whole_wave_mode_reads_inactive_lanes_and_leaves_their_values_alone() {
    let body = "%kept = mul i32 %t, 1000
        %is_low = icmp ult i32 %t, 7
        br i1 %is_low, label %some, label %others
        some:
        %x = call i32 @neighbours(i32 %t)
        br label %all
        others:
        %y = add i32 %kept, 1
        br label %all
        all:
        %r = phi i32 [ %x, %some ], [ %y, %others ]
        ---
        define i32 @neighbours(i32 %t) convergent ATTRIBUTE {
          %filled = call i32 @llvm.amdgcn.set.inactive.i32(i32 %t, i32 50)
          %tripled = mul i32 %filled, 3
          %other = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %tripled, i32 177, i32 15, i32 15, i1 false)
          %sum = add i32 %other, %filled
          %r = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %sum)
          ret i32 %r
        }";
    for attribute in ["noinline", "alwaysinline"] {
        let wanted = |t| match t {
            0..6 => t + 3 * (t ^ 1),
            6 => 156,
            _ => 1000 * t + 1,
        };
        check(&ALL[1..], &body.replace("ATTRIBUTE", attribute), wanted);
    }
}

#[test]
fn a_run_of_scalar_registers_stops_short_of_vcc() {
    let make = |index| format!("%s{index} = call <4 x i32> asm sideeffect \"s_mov_b32 s88, 0 ; $0\", \"=s\"()\n");
    let take = |index| {
        format!(
            "call void asm sideeffect \"s_load_dwordx4 $0, $1, 0\\0As_waitcnt 0\", \"s,s\"(<4 x i32> %s{index}, ptr addrspace(1) %in)\n"
        )
    };
    let (made, taken): (String, String) = (0..30).map(|index| (make(index), take(index))).unzip();
    check(&["gfx1030", "gfx1100"], &format!("{made}{taken}%r = add i32 %t, 1"), |t| t + 1);
}

/// The bits of a normal half.
fn half_bits(x: f64) -> u32 {
    let exponent = x.log2().floor();
    1024 * (exponent + 14.0) as u32 + (x * (10.0 - exponent).exp2()).round_ties_even() as u32
}

#[test]
fn quotients_of_halves_are_rounded_correctly() {
    let body = "br label %top
        top:
        %a = phi i32 [ 1024, %0 ], [ %next, %top ]
        %sum = phi i32 [ 0, %0 ], [ %r, %top ]
        %b = sub i32 2047, %t
        %x = uitofp i32 %a to half
        %y = uitofp i32 %b to half
        %quotient = fdiv half %x, %y
        %short = bitcast half %quotient to i16
        %bits = zext i16 %short to i32
        %r = add i32 %sum, %bits
        %next = add i32 %a, 1
        %again = icmp ult i32 %next, 2048
        br i1 %again, label %top, label %done
        done:";
    check(&["gfx600", "gfx942", "gfx1201"], body, |t| {
        (1024..2048).map(|a| half_bits(f64::from(a) / f64::from(2047 - t))).sum()
    });
}

#[test]
fn a_clamp_makes_zero_of_a_nan() {
    let body = "%x = uitofp i32 %t to FLOAT
        %is_last = icmp eq i32 %t, 63
        %y = select i1 %is_last, FLOAT 0x7FF8000000000000, FLOAT %x
        %line = call FLOAT @llvm.fma(FLOAT %y, FLOAT 0.0625, FLOAT -1.0)
        %raised = call FLOAT @llvm.maxnum(FLOAT %line, FLOAT 0.0)
        %clamped = call FLOAT @llvm.minnum(FLOAT %raised, FLOAT 1.0)
        %scaled = fmul FLOAT %clamped, 16.0
        %r = fptoui FLOAT %scaled to i32";
    for ty in ["half", "float"] {
        check(ALL, &body.replace("FLOAT", ty), |t| if t == 63 { 0 } else { t.clamp(16, 32) - 16 });
    }
}

#[test]
fn sums_of_an_earlier_blocks_offsets_share_a_base() {
    let body = "%a = add i32 %t, 1
        %b = add i32 %t, 2
        %c = add i32 %t, -3
        br label %top
        top:
        %x = phi i32 [ 5, %0 ], [ %r, %top ]
        %xa = add i32 %x, %a
        %xb = add i32 %b, %x
        %xc = add i32 %x, %c
        %product = mul i32 %xa, %xb
        %r = xor i32 %product, %xc
        %again = icmp ult i32 %r, 30000
        br i1 %again, label %top, label %done
        done:";
    let rounds =
        |t: u32| std::iter::successors(Some(5), move |x: &u32| Some((x + t + 1).wrapping_mul(x + t + 2) ^ (x + t - 3)));
    check(ALL, body, |t| rounds(t).take(9).find(|&x| x >= 30000).unwrap());
}
