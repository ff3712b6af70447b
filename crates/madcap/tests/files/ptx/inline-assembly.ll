; target: nvptx64-nvidia-cuda sm_90 -mattr=+short-ptr
; Tied operands accumulate in place, and operands take the size of their constraints.
define void @f(ptr addrspace(3) %p, float %x, i8 %byte, i128 %wide, i1 %more) {
entry:
  br label %loop
loop:
  %sum = phi float [ 0.0, %entry ], [ %next, %loop ]
  %next = call float asm "fma.rn.f32 $0, $2, $2, $1;", "=f,0,f"(float %sum, float %x)
  br i1 %more, label %loop, label %done
done:
  %pair = call { i8, i128 } asm sideeffect "add.u16 $0, $2, ${4}; mov.b128 $1, $3; // $$", "=c,=q,c,q,n"(i8 %byte, i128 %wide, i32 5)
  store { i8, i128 } %pair, ptr addrspace(3) %p
  call void asm sideeffect "@$2 st.shared.b32 [$0], $1;", "l,r,b,~{memory}"(ptr addrspace(3) %p, float %next, i1 true)
  ret void
}
