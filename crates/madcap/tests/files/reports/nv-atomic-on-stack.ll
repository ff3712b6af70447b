; target: nvptx64-nvidia-cuda sm_80
; Right: out[t] = max(t, 9). PTX forbids atom on local memory, so a generic pointer that can
; point at the stack needs an isspacep.local test and a plain load and store on that path.
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define internal void @lift(ptr %cell, i32 %floor) noinline {
  %old = atomicrmw umax ptr %cell, i32 %floor monotonic, align 4
  ret void
}
define ptx_kernel void @at_least_nine(ptr addrspace(1) %out) {
  %cell = alloca i32, align 4
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  store i32 %t, ptr %cell, align 4
  call void @lift(ptr %cell, i32 9)
  %v = load i32, ptr %cell, align 4
  %dst = getelementptr i32, ptr addrspace(1) %out, i32 %t
  store i32 %v, ptr addrspace(1) %dst, align 4
  ret void
}
