; target: nvptx64-nvidia-cuda sm_80
; Right: whether a contract pair fuses does not depend on which block holds the multiply:
; for equal inputs first[0] and every rest[i] have the same bits.
define ptx_kernel void @offset_all(ptr addrspace(1) %first, ptr addrspace(1) %rest, float %u, float %w, i32 %n) {
entry:
  %prod = fmul contract float %u, %w
  %x0 = load float, ptr addrspace(1) %first, align 4
  %y0 = fadd contract float %prod, %x0
  store float %y0, ptr addrspace(1) %first, align 4
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %p = getelementptr float, ptr addrspace(1) %rest, i32 %i
  %x = load float, ptr addrspace(1) %p, align 4
  %y = fadd contract float %prod, %x
  store float %y, ptr addrspace(1) %p, align 4
  %next = add i32 %i, 1
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}
