; target: amdgcn-amd-amdhsa gfx90a
; The instruction does nothing on fine-grained memory, and flushes the denormals of singles.
define void @trusted(ptr addrspace(1) %p, float %x, double %y) {
  %a = atomicrmw fadd ptr addrspace(1) %p, float %x syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0, !amdgpu.ignore.denormal.mode !0
  %b = atomicrmw fmax ptr addrspace(1) %p, double %y syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0
  ret void
}

define void @keeps_denormals(ptr addrspace(1) %p, float %x) {
  %a = atomicrmw fadd ptr addrspace(1) %p, float %x syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0
  ret void
}

define void @any_memory(ptr addrspace(1) %p, double %y) {
  %a = atomicrmw fadd ptr addrspace(1) %p, double %y syncscope("agent") monotonic
  ret void
}

!0 = !{}
