; target: amdgcn-amd-amdhsa gfx1100
; Right: a stack slot in address space 0 is moved to private memory (out[t] = t + 5),
; or a returned error names it; never a crash.
declare i32 @llvm.amdgcn.workitem.id.x()
define amdgpu_kernel void @via_stack(ptr addrspace(1) %out) {
  %slot = alloca i32, align 4
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  store volatile i32 %t, ptr %slot, align 4
  %v = load volatile i32, ptr %slot, align 4
  %w = add i32 %v, 5
  %dst = getelementptr i32, ptr addrspace(1) %out, i32 %t
  store i32 %w, ptr addrspace(1) %dst, align 4
  ret void
}
