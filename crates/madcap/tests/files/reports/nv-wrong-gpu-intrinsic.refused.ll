; target: nvptx64-nvidia-cuda sm_120a -mattr=+ptx87
; Right: a returned error saying that this intrinsic is not available on sm_120a and naming
; the kernel; the calling process stays alive.
declare void @llvm.nvvm.tcgen05.wait.ld()
define ptx_kernel void @wait_then_flag(ptr addrspace(1) %flag) {
  call void @llvm.nvvm.tcgen05.wait.ld()
  store i32 1, ptr addrspace(1) %flag, align 4
  ret void
}
