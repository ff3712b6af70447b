; target: amdgcn-amd-amdhsa gfx1030
; The argument may be a signalling NaN, which v_max_f32 would pass on. The product cannot be one.
define float @greater(float %a, float %b) {
  %square = fmul float %b, %b
  %max = call float @llvm.maximumnum.f32(float %a, float %square)
  ret float %max
}
