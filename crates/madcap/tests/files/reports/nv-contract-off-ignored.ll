; target: nvptx64-nvidia-cuda sm_80 -fp-contract=off
; Right (as users expect): with contraction switched off for the whole compile, the product is
; rounded before the add (mul.rn, add.rn), even though the front end set contract flags.
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define ptx_kernel void @scale_bias(ptr addrspace(1) %data, float %gain, float %bias) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %p = getelementptr float, ptr addrspace(1) %data, i32 %t
  %x = load float, ptr addrspace(1) %p, align 4
  %m = fmul contract float %x, %gain
  %y = fadd contract float %m, %bias
  store float %y, ptr addrspace(1) %p, align 4
  ret void
}
