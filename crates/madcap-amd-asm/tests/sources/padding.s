; gpu: gfx1010
; gfx10.1 mishandles a branch over 63 dwords. Padding the second one makes that of the first.
	s_branch .Lfirst
	s_cbranch_scc0 .Lsecond
	.rept 61
	s_nop 1
	.endr
.Lfirst:
	s_nop 2
	s_nop 3
.Lsecond:
	s_endpgm
