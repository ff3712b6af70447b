; target: nvptx64-nvidia-cuda sm_80
@pointer = addrspace(1) global ptr addrspacecast (ptr addrspace(1) getelementptr (i8, ptr addrspace(1) @number, i64 4) to ptr)
@number = addrspace(1) global [2 x i32] [i32 258, i32 -1]
@packed = addrspace(1) global <{ i8, ptr addrspace(1) }> <{ i8 1, ptr addrspace(1) @number }>
@functions = weak addrspace(4) constant { i32, ptr } { i32 1, ptr @f }
@bits = global <4 x i1> <i1 true, i1 false, i1 true, i1 true>
@dynamic = external addrspace(3) global [0 x i8], align 16
@a.b = internal addrspace(3) global i32 undef
@a_$_b = addrspace(1) global half 1.0

define void @f() {
  store i32 1, ptr addrspace(3) @dynamic
  store i32 2, ptr addrspace(3) @a.b
  store i8 3, ptr @bits
  ret void
}
