; target: nvptx64-nvidia-cuda sm_80 -print-after=merge-accesses
; Inference, read-only loads, constant offsets and merging. The store to %unknown keeps the last two stores apart.
define ptx_kernel void @f(ptr noalias readonly %in, ptr align 16 %out, ptr %unknown, i32 %i) {
  %next = add nsw i32 %i, 1
  %a = getelementptr inbounds float, ptr %in, i32 %i
  %b = getelementptr inbounds float, ptr %in, i32 %next
  %x = load float, ptr %a, align 8
  store float %x, ptr %out
  %y = load float, ptr %b
  %out1 = getelementptr float, ptr %out, i32 1
  store float %y, ptr %out1
  %out2 = getelementptr float, ptr %out, i32 2
  store float %x, ptr %out2
  store float %x, ptr %unknown
  %out3 = getelementptr float, ptr %out, i32 3
  store float %y, ptr %out3
  ret void
}
