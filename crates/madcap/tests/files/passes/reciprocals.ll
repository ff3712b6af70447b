; target: nvptx64-nvidia-cuda sm_80 -print-after=share-reciprocals
; Only the first two share: the third may not use a reciprocal, and the fourth would gain nothing.
define float @scalars(float %a, float %b, float %c, float %sum, float %other) {
  %x = fdiv arcp float %a, %sum
  %y = fdiv arcp float %b, %sum
  %z = fdiv float %c, %sum
  %w = fdiv arcp float %a, %other
  %xy = fadd float %x, %y
  %zw = fadd float %z, %w
  %r = fadd float %xy, %zw
  ret float %r
}

define <4 x float> @lanes(<4 x float> %v, float %length) {
  %one = insertelement <4 x float> poison, float %length, i32 0
  %all = shufflevector <4 x float> %one, <4 x float> poison, <4 x i32> zeroinitializer
  %r = fdiv arcp <4 x float> %v, %all
  ret <4 x float> %r
}
