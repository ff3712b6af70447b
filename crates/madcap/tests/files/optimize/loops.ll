; target: amdgcn-amd-amdhsa gfx1100 -optimize -print-after=optimize

; Rotated, with the invariant load before it and the sum in a register.
define amdgpu_kernel void @sum(ptr addrspace(1) noalias %total, ptr addrspace(1) noalias %in, i32 %n) {
entry:
  br label %test
test:
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  %more = icmp slt i32 %i, %n
  br i1 %more, label %body, label %end
body:
  %scale = load i32, ptr addrspace(1) %in
  %term = mul i32 %scale, %i
  %old = load i32, ptr addrspace(1) %total
  %new = add i32 %old, %term
  store i32 %new, ptr addrspace(1) %total
  %next = add nsw i32 %i, 1
  br label %test
end:
  ret void
}

; Counted by running the test.
define amdgpu_kernel void @halving(ptr addrspace(1) %out) {
entry:
  br label %loop
loop:
  %m = phi i32 [ 4, %entry ], [ %half, %loop ]
  store volatile i32 %m, ptr addrspace(1) %out
  %half = lshr i32 %m, 1
  %more = icmp ne i32 %half, 0
  br i1 %more, label %loop, label %end
end:
  ret void
}

define amdgpu_kernel void @with_remainder(ptr addrspace(1) %out, i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  store volatile i32 %i, ptr addrspace(1) %out
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %end, !llvm.loop !0
end:
  ret void
}

define amdgpu_kernel void @forbidden(ptr addrspace(1) %out) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  store volatile i32 %i, ptr addrspace(1) %out
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, 2
  br i1 %more, label %loop, label %end, !llvm.loop !1
end:
  ret void
}

!0 = distinct !{!0, !{!"llvm.loop.unroll.count", i32 2}}
!1 = distinct !{!1, !{!"llvm.loop.unroll.disable"}}
