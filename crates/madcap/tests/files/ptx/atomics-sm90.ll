; target: nvptx64-nvidia-cuda sm_90
define void @f(ptr addrspace(1) %g, ptr addrspace(3) %s, i32 %x) {
  %a = load atomic i32, ptr addrspace(1) %g syncscope("device") acquire, align 4
  store atomic i32 %a, ptr addrspace(1) %g seq_cst, align 4
  %b = atomicrmw sub ptr addrspace(1) %g, i32 %x syncscope("block") acq_rel
  %c = atomicrmw add ptr addrspace(3) %s, i32 %x seq_cst
  %d = cmpxchg ptr addrspace(1) %g, i32 %b, i32 %c syncscope("cluster") release monotonic
  fence syncscope("device") release
  %e = atomicrmw nand ptr addrspace(1) %g, i32 %x monotonic
  ret void
}
