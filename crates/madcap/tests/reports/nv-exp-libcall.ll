; target: nvptx64-nvidia-cuda sm_80
; Right: out[t] = 1 / (1 + e^-in[t]), with llvm.exp expanded in place (AMDGPU does so for f32).
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare float @llvm.exp.f32(float)
define ptx_kernel void @logistic(ptr addrspace(1) %out, ptr addrspace(1) %in) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %src = getelementptr float, ptr addrspace(1) %in, i32 %t
  %x = load float, ptr addrspace(1) %src, align 4
  %neg = fneg float %x
  %e = call float @llvm.exp.f32(float %neg)
  %den = fadd float %e, 1.0
  %y = fdiv float 1.0, %den
  %dst = getelementptr float, ptr addrspace(1) %out, i32 %t
  store float %y, ptr addrspace(1) %dst, align 4
  ret void
}
