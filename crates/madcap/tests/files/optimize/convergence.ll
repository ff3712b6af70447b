; target: amdgcn-amd-amdhsa gfx1100 -optimize -print-after=optimize
declare i32 @llvm.amdgcn.ballot.i32(i1)

; Each side counts its own lanes, so the two are neither joined nor run for all.
define void @sides(ptr addrspace(1) %out, i1 %c, i1 %p) {
  br i1 %c, label %left, label %right
left:
  %a = call i32 @llvm.amdgcn.ballot.i32(i1 %p)
  br label %end
right:
  %b = call i32 @llvm.amdgcn.ballot.i32(i1 %p)
  br label %end
end:
  %r = phi i32 [ %a, %left ], [ %b, %right ]
  store i32 %r, ptr addrspace(1) %out
  ret void
}

; The ballot stays in the loop. Every copy keeps its test, since a second loop would part the lanes of a round.
define void @rounds(ptr addrspace(1) %out, i32 %n, i1 %p) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %lanes = call i32 @llvm.amdgcn.ballot.i32(i1 %p)
  store volatile i32 %lanes, ptr addrspace(1) %out
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %end, !llvm.loop !0
end:
  ret void
}

; Threading the flag would move the ballot out of the loop, to where all lanes have met again.
define void @in_turn(ptr addrspace(1) %out) {
entry:
  br label %loop
loop:
  %turn = load volatile i32, ptr addrspace(1) %out
  %mine = icmp eq i32 %turn, 0
  br i1 %mine, label %work, label %latch
work:
  %lanes = call i32 @llvm.amdgcn.ballot.i32(i1 true)
  store i32 %lanes, ptr addrspace(1) %out
  br label %latch
latch:
  %done = phi i1 [ true, %work ], [ false, %loop ]
  br i1 %done, label %end, label %loop
end:
  ret void
}

!0 = distinct !{!0, !{!"llvm.loop.unroll.count", i32 2}}
