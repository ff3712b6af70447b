; target: nvptx64 sm_80 -print-after=read
%pair = type { i32, i32 }

define i32 @nvvm(i32 %x, i64 %y, i1 %p, i32 %mode, %pair* byval %object) {
  call void @llvm.memcpy.p0i8.p0i8.i64(i8* null, i8* null, i64 %y, i32 8, i1 false)
  %count = call i32 @llvm.nvvm.popc.ll(i64 %y)
  %least = call i32 @llvm.nvvm.min.ui(i32 %x, i32 %count)
  %down = call { i32, i1 } @llvm.nvvm.shfl.sync.i32(i32 -1, i32 2, i32 %least, i32 1, i32 31)
  %any = call { i32, i1 } @llvm.nvvm.vote.sync(i32 -1, i32 1, i1 %p)
  %which = call { i32, i1 } @llvm.nvvm.shfl.sync.i32(i32 -1, i32 %mode, i32 %x, i32 1, i32 31)
  ret i32 %least
}

define float @amdgcn(i32 addrspace(1)* %p, <2 x i16> addrspace(3)* %q, float %x) {
  %a = call i32 @llvm.amdgcn.atomic.inc.i32.p1i32(i32 addrspace(1)* %p, i32 9, i32 2, i32 0, i1 true)
  %b = call <2 x i16> @llvm.amdgcn.ds.fadd.v2bf16(<2 x i16> addrspace(3)* %q, <2 x i16> <i16 1, i16 1>)
  %c = call i32 @llvm.amdgcn.alignbit(i32 %a, i32 0, i32 5)
  %d = call float @llvm.amdgcn.ldexp.f32(float %x, i32 %c)
  ret float %d
}
