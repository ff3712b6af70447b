; target: nvptx64-nvidia-cuda sm_80 -mattr=+ptx78
; Right: the counter update is a system-scope release (atom.release.sys, or a fence before it),
; so whoever sees the new count also sees the payload.
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define ptx_kernel void @publish(ptr addrspace(1) %payload, ptr addrspace(1) %count) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %dst = getelementptr i32, ptr addrspace(1) %payload, i32 %t
  store i32 %t, ptr addrspace(1) %dst, align 4
  %old = atomicrmw add ptr addrspace(1) %count, i32 1 release, align 4
  ret void
}
