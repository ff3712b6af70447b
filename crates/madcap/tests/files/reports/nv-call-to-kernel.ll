; target: nvptx64-nvidia-cuda sm_80
; Right: both entries write out[t] = 3t and ptxas accepts the module (inline or clone the callee),
; or a returned error that names the call; never PTX that calls an .entry.
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define ptx_kernel void @triple_a(ptr addrspace(1) %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %v = mul i32 %t, 3
  %dst = getelementptr i32, ptr addrspace(1) %out, i32 %t
  store i32 %v, ptr addrspace(1) %dst, align 4
  ret void
}
define ptx_kernel void @triple_b(ptr addrspace(1) %out) {
  tail call ptx_kernel void @triple_a(ptr addrspace(1) %out)
  ret void
}
