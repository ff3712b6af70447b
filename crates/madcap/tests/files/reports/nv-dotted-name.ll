; target: nvptx64-nvidia-cuda sm_80
; Right: the dynamic shared array gets a legal PTX name (it has no linker identity to keep),
; ptxas accepts the module, and out[t] = t xor 1.
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare void @llvm.nvvm.barrier.cta.sync.aligned.all(i32)
@tile.dyn.0 = external addrspace(3) global [0 x i32], align 4
define ptx_kernel void @swap_pairs(ptr addrspace(1) %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %mine = getelementptr i32, ptr addrspace(3) @tile.dyn.0, i32 %t
  store i32 %t, ptr addrspace(3) %mine, align 4
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  %u = xor i32 %t, 1
  %other = getelementptr i32, ptr addrspace(3) @tile.dyn.0, i32 %u
  %v = load i32, ptr addrspace(3) %other, align 4
  %dst = getelementptr i32, ptr addrspace(1) %out, i32 %t
  store i32 %v, ptr addrspace(1) %dst, align 4
  ret void
}
