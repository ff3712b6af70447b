; target: nvptx64-nvidia-cuda sm_80
; Right: out[t] is the signed 128-bit value in[t] rounded to the nearest double,
; with no call to a run-time library.
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define ptx_kernel void @wide_to_double(ptr addrspace(1) %out, ptr addrspace(1) %in) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %src = getelementptr i128, ptr addrspace(1) %in, i32 %t
  %wide = load i128, ptr addrspace(1) %src, align 16
  %real = sitofp i128 %wide to double
  %dst = getelementptr double, ptr addrspace(1) %out, i32 %t
  store double %real, ptr addrspace(1) %dst, align 8
  ret void
}
