; target: nvptx64-nvidia-cuda sm_80
; Right: frem is exact, like C fmodf: for x = 1e10f and period = 3.0f the result is 1.0.
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define ptx_kernel void @wrap(ptr addrspace(1) %data, float %period) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %p = getelementptr float, ptr addrspace(1) %data, i32 %t
  %x = load float, ptr addrspace(1) %p, align 4
  %r = frem float %x, %period
  store float %r, ptr addrspace(1) %p, align 4
  ret void
}
