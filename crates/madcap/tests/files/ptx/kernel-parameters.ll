; target: nvptx64-nvidia-cuda sm_90
; A byval object stays in parameter space unless it is written, and pointers in it are global.
%Args = type { ptr, [4 x i32] }
declare void @use(ptr)

define ptx_kernel void @reads(ptr byval(%Args) align 8 %args, i32 %i, i1 %flag) "nvvm.maxntid"="128" "nvvm.minctasm"="2" {
  %out = load ptr, ptr %args
  %at = getelementptr %Args, ptr %args, i32 0, i32 1, i32 %i
  %value = load i32, ptr %at
  %chosen = select i1 %flag, i32 %value, i32 0
  store i32 %chosen, ptr %out
  ret void
}

define ptx_kernel void @escapes(ptr byval(%Args) align 8 %copied, ptr byval(%Args) align 8 "nvvm.grid_constant" %constant) "nvvm.cluster_dim"="2,1,1" {
  call void @use(ptr %copied)
  call void @use(ptr %constant)
  ret void
}
