//! What a kernel finds when it starts.

use madcap_emu::{Argument, Scalar};

use crate::{bare_kernel, kernel, launch, link, run, target};

const METADATA: &str = "
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - { .name: k, .symbol: k.kd, .kernarg_segment_size: 32, .kernarg_segment_align: 8, .group_segment_fixed_size: 0,
      .private_segment_fixed_size: 0, .wavefront_size: 64, .sgpr_count: 40, .vgpr_count: 96, .max_flat_workgroup_size: 64,
      .args: [{ .offset: 0, .size: 8, .value_kind: global_buffer }, { .offset: 12, .size: 4, .value_kind: by_value },
              { .offset: 20, .size: 4, .value_kind: hidden_block_count_y }] }
...
.end_amdgpu_metadata
";

/// Stores each of some registers to a word of the buffer, whose address is in `base`.
fn store(registers: &[&str], base: &str) -> String {
    let store = |(index, register)| {
        format!("v_mov_b32 v9, {register}; global_store_dword v8, v9, {base} offset:{};", 4 * index)
    };
    registers
        .iter()
        .enumerate()
        .map(store)
        .fold("s_waitcnt 0; v_mov_b32 v8, 0;".to_owned(), |all, one: String| all + &one)
}

#[test]
fn arguments_go_where_the_metadata_says_and_are_preloaded() {
    let target = target("gfx942");
    let body = format!("s_trap 2; .p2align 8; s_load_dword s10, s[0:1], 20; {}", store(&["s5", "s10"], "s[2:3]"));
    let code = link(&target, &(bare_kernel(&target, &body, "user_sgpr_kernarg_preload_length 4") + METADATA));
    let mut launch = launch(1, &[0; 2]);
    launch.launch.grid = [1, 3, 1];
    assert!(run(&code, launch.clone()).unwrap_err().contains("takes 2 arguments, not 1"));
    launch.arguments.push(Argument::Scalar(Scalar::Unsigned(32), 77));
    assert_eq!(run(&code, launch.clone()), Ok(vec![77, 3]));
    launch.launch.block = [65, 1, 1];
    assert!(run(&code, launch).unwrap_err().contains("at most 64 threads"));
}

#[test]
fn the_last_thread_finds_its_coordinates() {
    let settings = "user_sgpr_dispatch_ptr 1; system_sgpr_workgroup_id_y 1; system_vgpr_workitem_id 1";
    for (gpu, registers, wanted) in [
        ("gfx900", ["s4", "s5", "v1", "s12"], [1, 2, 4, 8]),
        ("gfx1100", ["s4", "s5", "v0", "s12"], [1, 2, 4 << 10 | 3, 8]),
        ("gfx1201", ["ttmp9", "ttmp7", "v0", "s12"], [1, 2, 4 << 10 | 3, 8]),
    ] {
        let target = target(gpu);
        let body = format!(
            "s_load_dwordx2 s[10:11], s[2:3], 0; s_load_dword s12, s[0:1], 12; {}",
            store(&registers, "s[10:11]")
        );
        let mut launch = launch(1, &[0; 4]);
        (launch.launch.grid, launch.launch.block) = ([2, 3, 1], [4, 5, 1]);
        assert_eq!(run(&link(&target, &bare_kernel(&target, &body, settings)), launch), Ok(wanted.to_vec()), "{gpu}");
    }
}

#[test]
fn pointers_in_data_are_relocated() {
    let target = target("gfx942");
    let body = format!(
        "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, pointer@rel32@lo+4; s_addc_u32 s5, s5, pointer@rel32@hi+12;\
         s_load_dwordx2 s[6:7], s[4:5], 0; s_waitcnt 0; s_load_dword s8, s[6:7], 0; {}\
         .data; .p2align 3; pointer: .quad value+4; value: .long 1, 42; .text",
        store(&["s8"], "s[32:33]")
    );
    assert_eq!(run(&kernel(&target, &body), launch(1, &[0])), Ok(vec![42]));
}

#[test]
fn scratch_needs_the_offset_of_its_wave() {
    let target = target("gfx900");
    let settings = "user_sgpr_private_segment_buffer 1; system_sgpr_private_segment_wavefront_offset 1; private_segment_fixed_size 16";
    let outcome = |setup: &str| {
        let body = format!(
            "{setup}; s_load_dwordx2 s[10:11], s[4:5], 0; s_movk_i32 s12, 0x100; buffer_store_dword v0, off, s[0:3], s12 offset:4;\
             buffer_load_dword v1, off, s[0:3], 0 offset:8; {}",
            store(&["v1"], "s[10:11]")
        );
        run(&link(&target, &bare_kernel(&target, &body, settings)), launch(70, &[0]))
    };
    assert_eq!(outcome("s_add_u32 s0, s0, s7; s_addc_u32 s1, s1, 0"), Ok(vec![69]));
    assert!(outcome("s_add_u32 s0, s0, s7").unwrap_err().contains("does not describe the wave's scratch memory"));
}

#[test]
fn a_fault_gives_its_source_line() {
    let body = ".file 1 \"saxpy.hip\"; .loc 1 3 1; s_nop 0; .loc 1 7 9; s_trap 2; .loc 1 8 1";
    let error = run(&kernel(&target("gfx1100"), body), launch(1, &[0])).unwrap_err();
    assert!(error.contains("the instruction is 's_trap 2', in 'k+0x") && error.contains("saxpy.hip:7:9"), "{error}");
}
