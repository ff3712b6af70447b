; target: nvptx64-nvidia-cuda sm_80
; Right: out[0] is start plus the in-order dot product of two 1024-element rows,
; and compile time grows linearly with the width.
declare double @llvm.vector.reduce.fadd.v1024f64(double, <1024 x double>)
define ptx_kernel void @dot_rows(ptr addrspace(1) %out, ptr addrspace(1) %left, ptr addrspace(1) %right, double %start) {
  %l = load <1024 x double>, ptr addrspace(1) %left, align 16
  %r = load <1024 x double>, ptr addrspace(1) %right, align 16
  %terms = fmul <1024 x double> %l, %r
  %sum = call double @llvm.vector.reduce.fadd.v1024f64(double %start, <1024 x double> %terms)
  store double %sum, ptr addrspace(1) %out, align 8
  ret void
}
