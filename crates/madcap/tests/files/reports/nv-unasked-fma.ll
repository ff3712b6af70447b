; target: nvptx64-nvidia-cuda sm_80
; Right: no instruction carries the contract flag, so both products are rounded (mul.rn, sub.rn)
; and the determinant of a matrix with two equal rows is exactly 0.
define ptx_kernel void @det2(ptr addrspace(1) %out, float %a, float %b, float %c, float %d) {
  %ad = fmul float %a, %d
  %bc = fmul float %b, %c
  %det = fsub float %ad, %bc
  store float %det, ptr addrspace(1) %out, align 4
  ret void
}
