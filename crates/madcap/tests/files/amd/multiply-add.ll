; target: amdgcn-amd-amdhsa gfx803
define float @literal_factor(float %a, float %b) #0 {
  %product = fmul float %a, 10.0
  %sum = fadd float %product, %b
  ret float %sum
}

define float @either_way(float %c, float %a, float %b) #0 {
  %sum = call float @llvm.fmuladd.f32(float %a, float %b, float %c)
  ret float %sum
}

; v_mad_f32 would flush the denormals that this one keeps.
define float @with_denormals(float %a, float %b) {
  %product = fmul float %a, 10.0
  %sum = fadd float %product, %b
  ret float %sum
}
attributes #0 = { "denormal-fp-math-f32"="preserve-sign,preserve-sign" }
