; gpu: gfx1100
; A kernel that calls a function, reads data and has debug information.
	.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
	.file "kernel.c"
	.file 1 "/src" "kernel.c"
	.cfi_sections .debug_frame
	.text
	.p2align 2
	.type helper,@function
helper:
	.cfi_startproc
	.loc 1 3 0
	s_waitcnt vmcnt(0) & lgkmcnt(0)
	.cfi_def_cfa 64, 16
	.cfi_offset 2560, 8
	.loc 1 4 9 prologue_end
	v_add_f32 v0, 1.5, v0
	.cfi_undefined 33
	s_setpc_b64 s[30:31]
.Lhelper_end:
	.size helper, .Lhelper_end-helper
	.cfi_endproc
	.set helper.num_vgpr, 1

	.globl scale
	.p2align 8
	.type scale,@function
scale:
	.loc 1 40 2 is_stmt 0 discriminator 3
	s_load_b64 s[0:1], s[0:1], 0x0
	s_getpc_b64 s[2:3]
	s_add_u32 s2, s2, table@rel32@lo+4
	s_addc_u32 s3, s3, table@rel32@hi+12
	s_getpc_b64 s[4:5]
	s_add_u32 s4, s4, helper@rel32@lo+4
	s_addc_u32 s5, s5, helper@rel32@hi+12
1:	s_cbranch_execz 2f
	s_swappc_b64 s[30:31], s[4:5]
	s_cbranch_scc1 1b
2:	v_dual_mov_b32 v1, 0 :: v_dual_add_f32 v2, 0x12345678, v0
	.loc 1 7 1
	s_endpgm
.Lend:
	.size scale, .Lend-scale
	.p2alignl 7, 3214868480

	.rodata
	.p2align 6
	.amdhsa_kernel scale
		.amdhsa_kernarg_size 8
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_next_free_vgpr max(totalnumvgprs(0, scale.num_vgpr), 1)
		.amdhsa_next_free_sgpr .amdgcn.next_free_sgpr
	.end_amdhsa_kernel
	.set scale.num_vgpr, max(.amdgcn.next_free_vgpr, helper.num_vgpr)
table:
	.float 1.0, -2.5
	.asciz "a\tb\"\101"

	.data
	.globl pointers
	.protected pointers
	.type pointers,@object
	.p2align 3
pointers:
	.quad table+4, pointers, elsewhere
	.size pointers, 24
	.lcomm scratch, 32

	.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: scale   ; a comment
    .symbol: 'scale.kd'
    .language: OpenCL C
    .kernarg_segment_size: 0x8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 32
    .sgpr_count: 32
    .vgpr_count: 3
    .max_flat_workgroup_size: 256
    .uses_dynamic_stack: false
    .args:
      - { .name: !str n, .size: 8, .offset: 0, .value_kind: global_buffer, .address_space: global }
own: [True, y, n, on, off, yes, true, -3, 1.5, "7", 010, "a b", 1e3, .inf, 4294967296]
...
	.end_amdgpu_metadata
