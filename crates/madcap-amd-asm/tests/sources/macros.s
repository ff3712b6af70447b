; gpu: gfx906
.macro load dst, base:req, count=2, rest:vararg
	.rept \count
		global_load_dword v[\dst + \+], v[\base:\base+1], off \rest
	.endr
.endm
.macro put a b c
	.long \a, \b, \c, \@, \+
.endm
.macro count_down n
	.if \n == 0
		.exitm
	.endif
	s_nop \n
	count_down (\n - 1)
.endm
.macro define name, value
	\name\()_size = \value
	.macro get_\name register
		s_mov_b32 \register, \name\()_size
	.endm
.endm
	count_down 3
	put 1 2 3
	put 1 + 2, (3 * 4) 5 -1
	put c=9, a=7, b="1+1"
	define tile, 3 << 4 | 1
	get_tile s5
	.irp register, v1, v2 v3
		v_mov_b32 \register, 0
	.endr
	.irpc digit, 123
		s_sleep \digit
	.endr
	i = 0
	.rept 3
		v_add_f32 v[i], v[i + 1], v[2 * i] /* a comment
		over two lines */
		i = i + 1
	.endr
	.altmacro
.macro named prefix, number
	prefix&number: s_nop number
.endm
	named label, %(i * 2)
	named <other>, 1
	s_branch label6
	.noaltmacro
	.ifdef i
		.long 1
	.elseif 1
		.long 2
	.else
		.long 3
	.endif
	.ifc a b , a b
		.long 4
	.endif
	.ifb
		.ifnes "x", "y"
			.long 5
		.endif
	.endif
	.if 0
		.if 1
			not even an instruction
		.else
		.endif
	.elseif i > 2 && !(i & 4)
		.long 6
	.endif
	.purgem put
# a comment
	.long 1 + 2 * 3, 1 + 2 | 4, 7 > 3, -8 >> 60, 7 % 4, 'a', '\n', 0b101, 017, ~0, 1 ! 2, 5 && 0
	.long .amdgcn.gfx_generation_number, .amdgcn.gfx_generation_stepping, alignto(5, 4), extrasgprs(1, 0, 1), or(1, 6)
	.long occupancy(10, 4, 256, 8, 11, 90, 70), occupancy(10, 4, 256, 6, 10, 60, 3), occupancy(20, 8, 1024, 9, 20, 100, 70)
	S_MOV_B32 s0, (.Llast - label6) / 4
	.byte 1, 2, 3, 4
	.balign 16
	.short 2
	.p2align 3, 0xff
	.fill 2, 8, 0xffffffff
	.space 3, 7
	.uleb128 300
	.sleb128 -300
	.org . + 5
	.octa 0x0102030405060708090a0b0c0d0e0f10
	.double 0x1.8p1
	.pushsection .text.cold,"ax",@progbits
	s_endpgm
	.popsection
.Llast:
