; target: nvptx64-nvidia-cuda sm_80 -mattr=+ptx78
; Right: the module has a visible entry named iota that writes out[t] = t.
; PTX cannot alias an entry, so the body has to be emitted under the alias's name.
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
@iota = alias void (ptr addrspace(1)), ptr @iota_body
define internal ptx_kernel void @iota_body(ptr addrspace(1) %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %dst = getelementptr i32, ptr addrspace(1) %out, i32 %t
  store i32 %t, ptr addrspace(1) %dst, align 4
  ret void
}
