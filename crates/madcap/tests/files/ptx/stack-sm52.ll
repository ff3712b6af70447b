; target: nvptx64-nvidia-cuda sm_52
; A variable-length array gives its stack back, and a move from a parameter goes by way of the stack.
declare void @use(ptr)

define void @array(i32 %size) {
  %top = call ptr @llvm.stacksave.p0()
  %array = alloca i8, i32 %size, align 16
  call void @use(ptr %array)
  call void @llvm.stackrestore.p0(ptr %top)
  ret void
}

define ptx_kernel void @move(ptr %pointers, ptr byval([4 x i8]) %from, i32 %size) {
  %to = load ptr, ptr %pointers
  call void @llvm.memmove.p0.p0.i32(ptr %to, ptr %from, i32 %size, i1 false)
  ret void
}
