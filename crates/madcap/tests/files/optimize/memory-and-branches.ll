; target: nvptx64-nvidia-cuda sm_80 -optimize -print-after=optimize
@tile = internal addrspace(3) global i32 undef
declare void @llvm.nvvm.barrier0()

; A value is carried past a store that is apart, but not past one that may overlap, nor past a barrier.
define ptx_kernel void @forwarding(ptr %p, ptr %q, i32 %x) {
  store i32 1, ptr %p
  store i32 %x, ptr %p
  store i32 2, ptr addrspace(3) @tile
  %same = load i32, ptr %p
  store i32 %same, ptr %q
  %again = load i32, ptr %p
  call void @llvm.nvvm.barrier0()
  %shared = load i32, ptr addrspace(3) @tile
  %sum = add i32 %again, %shared
  store i32 %sum, ptr %q
  ret void
}

; Two tests become one, the third is implied, and the two stores become one of a selection.
define ptx_kernel void @branches(ptr %p, i32 %x, i32 %y) {
  %above = icmp sge i32 %x, 0
  br i1 %above, label %second, label %away
second:
  %below = icmp slt i32 %x, 10
  br i1 %below, label %third, label %end
third:
  %small = icmp ult i32 %x, 100
  br i1 %small, label %choose, label %end
choose:
  %less = icmp slt i32 %x, %y
  br i1 %less, label %left, label %right
left:
  store i32 %x, ptr %p
  br label %end
right:
  store i32 %y, ptr %p
  br label %end
away:
  ret void
end:
  ret void
}

; A local table is read where its contents are.
@primes = private constant [4 x i32] [i32 2, i32 3, i32 5, i32 7]

define ptx_kernel void @table(ptr %p, i64 %i) {
  %local = alloca [4 x i32]
  call void @llvm.memcpy.p0.p0.i64(ptr align 4 %local, ptr align 4 @primes, i64 16, i1 false)
  %at = getelementptr i32, ptr %local, i64 %i
  %prime = load i32, ptr %at
  store i32 %prime, ptr %p
  ret void
}
