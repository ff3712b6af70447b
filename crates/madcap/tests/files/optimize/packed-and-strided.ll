; target: amdgcn-amd-amdhsa gfx942 -optimize -print-after=sink

; The two sums go round the loop as one pair, and the address moves by a step.
define amdgpu_kernel void @k(ptr addrspace(1) noalias %out, ptr addrspace(1) noalias %in, float %scale, i32 %stride, i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %low = phi float [ 0.0, %entry ], [ %new_low, %loop ]
  %high = phi float [ 0.0, %entry ], [ %new_high, %loop ]
  %index = mul nsw i32 %i, %stride
  %first = getelementptr float, ptr addrspace(1) %in, i32 %index
  %second = getelementptr float, ptr addrspace(1) %first, i32 1
  %a = load float, ptr addrspace(1) %first
  %b = load float, ptr addrspace(1) %second
  %new_low = call float @llvm.fma.f32(float %a, float %scale, float %low)
  %new_high = call float @llvm.fma.f32(float %scale, float %b, float %high)
  %next = add nsw i32 %i, 1
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %end
end:
  %beside = getelementptr float, ptr addrspace(1) %out, i32 1
  store float %new_low, ptr addrspace(1) %out
  store float %new_high, ptr addrspace(1) %beside
  ret void
}
