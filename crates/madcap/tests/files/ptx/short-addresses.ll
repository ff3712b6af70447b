; target: nvptx64-nvidia-cuda sm_90
; Shared addresses take 32 bits, the loop keeps one of its four counters, and the bytes are gathered by one prmt.
@tile = internal addrspace(3) global [256 x i32] undef

define ptx_kernel void @pipelined(i32 %t, i32 %n, i16 %low, i16 %high) {
entry:
  %a = bitcast i16 %low to <2 x i8>
  %b = bitcast i16 %high to <2 x i8>
  %bytes = shufflevector <2 x i8> %a, <2 x i8> %b, <4 x i32> <i32 3, i32 0, i32 1, i32 2>
  %t8 = add i32 %t, 8
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %j = phi i32 [ 3, %entry ], [ %j.next, %loop ]
  %ahead = phi i32 [ %t8, %entry ], [ %ahead.next, %loop ]
  %late = phi i32 [ %t, %entry ], [ %ahead, %loop ]
  %p = getelementptr i32, ptr addrspace(3) @tile, i32 %late
  store <4 x i8> %bytes, ptr addrspace(3) %p
  %old = atomicrmw add ptr addrspace(3) %p, i32 %j monotonic
  %i16 = add i32 %i, 16
  %ahead.next = add i32 %i16, %t
  %j.next = add i32 %j, 8
  %next = add i32 %i, 8
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}
