; x * y + z * w, and whether a GPU gives it the same bits as the next.
define ptx_kernel void @dot(ptr addrspace(1) %io) {
  %v = load <4 x float>, ptr addrspace(1) %io
  %x = extractelement <4 x float> %v, i32 0
  %y = extractelement <4 x float> %v, i32 1
  %z = extractelement <4 x float> %v, i32 2
  %w = extractelement <4 x float> %v, i32 3
  %left = fmul contract float %x, %y
  %right = fmul contract float %z, %w
  %sum = fadd contract float %left, %right
  %strict = fadd float %left, 1.0
  %first = insertelement <2 x float> poison, float %sum, i32 0
  %both = insertelement <2 x float> %first, float %strict, i32 1
  store <2 x float> %both, ptr addrspace(1) %io
  ret void
}
