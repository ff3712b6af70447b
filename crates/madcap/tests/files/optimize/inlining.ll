; target: nvptx64-nvidia-cuda sm_80 -optimize -print-after=optimize
%pair = type { i32, i32 }
@table = internal addrspace(4) constant [2 x ptr] [ptr @twice, ptr @kept]
@unused = internal addrspace(1) global i32 7
@arch = private constant [12 x i8] c"__CUDA_ARCH\00"
declare i32 @__nvvm_reflect(ptr)

define internal i32 @twice(i32 %x) {
  %sm = call i32 @__nvvm_reflect(ptr @arch)
  %is_new = icmp sge i32 %sm, 800
  br i1 %is_new, label %new, label %old
new:
  %sum = shl i32 %x, 1
  ret i32 %sum
old:
  ret i32 0
}

; It changes only its own copy.
define internal i32 @swap(ptr byval(%pair) align 4 %p) {
  %second = getelementptr %pair, ptr %p, i32 0, i32 1
  %b = load i32, ptr %second
  store i32 %b, ptr %p
  ret i32 %b
}

define internal i32 @kept(i32 %x) noinline {
  ret i32 %x
}

define internal i32 @recursive(i32 %x) {
  %done = icmp eq i32 %x, 0
  br i1 %done, label %end, label %again
again:
  %less = add i32 %x, -1
  %deeper = call i32 @recursive(i32 %less)
  ret i32 %deeper
end:
  ret i32 1
}

define ptx_kernel void @k(ptr addrspace(1) %out, i32 %a, i32 %b) {
  %slot = alloca %pair
  %second = getelementptr %pair, ptr %slot, i32 0, i32 1
  store i32 %a, ptr %slot
  store i32 %b, ptr %second
  %swapped = call i32 @swap(ptr byval(%pair) align 4 %slot)
  %first = load i32, ptr %slot
  %difference = sub i32 %first, %swapped
  %callee = load ptr, ptr addrspace(4) @table
  %x = call i32 %callee(i32 %difference)
  %y = call i32 @kept(i32 %x)
  %z = call i32 @recursive(i32 %y)
  store i32 %z, ptr addrspace(1) %out
  ret void
}

define void @untouched(ptr %out) noinline optnone {
  %x = call i32 @twice(i32 1)
  store i32 %x, ptr %out
  ret void
}

; As clang initialises a structure that points into shared memory. No GPU could hold this constant.
@tile = internal addrspace(3) global [4 x i32] undef
@view = private constant { ptr, i64 } { ptr addrspacecast (ptr addrspace(3) @tile to ptr), i64 4 }

define ptx_kernel void @copied_view() {
  %copy = alloca { ptr, i64 }
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %copy, ptr align 8 @view, i64 16, i1 false)
  %start = load ptr, ptr %copy
  store i32 1, ptr %start
  ret void
}
