; target: nvptx64-nvidia-cuda sm_100a
; Groups of registers, vectors, padded coordinates, and constants that pick a modifier.
@image = addrspace(1) global i64 0
@llvm.global_ctors = appending global [2 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 9, ptr @late, ptr null }, { i32, ptr, ptr } { i32 1, ptr @early, ptr null }]
@alias = alias i32, ptr addrspace(1) @hidden
@hidden = internal addrspace(1) global i32 7
declare void @early()
declare void @late()

define ptx_kernel void @families(ptr %map, ptr addrspace(3) %tile, ptr addrspace(6) %tensor, i32 %x, float %u, i64 %d) {
  %handle = call i64 @llvm.nvvm.texsurf.handle.internal.p1(ptr addrspace(1) @image)
  %texel = call { i32, i32, i32, i32 } @llvm.nvvm.tex.unified.2d.array.level.v4s32.f32(i64 %handle, i32 %x, float %u, float 1.0, float 2.0)
  %red = extractvalue { i32, i32, i32, i32 } %texel, 0
  %sum = call { i32, i32 } @llvm.nvvm.mma.m8n8k16.row.col.satfinite.s8.u8(i32 %red, i32 %x, i32 0, i32 1)
  %second = extractvalue { i32, i32 } %sum, 1
  %rows = call <2 x i32> @llvm.nvvm.tcgen05.ld.16x64b.x2(ptr addrspace(6) %tensor, i1 true)
  %changed = insertelement <2 x i32> %rows, i32 %second, i32 0
  call void @llvm.nvvm.tcgen05.st.16x32bx2.x2(ptr addrspace(6) %tensor, i64 2, <2 x i32> %changed, i1 false)
  call void @llvm.nvvm.tcgen05.mma.shared(ptr addrspace(6) %tensor, i64 %d, i64 %d, i32 %x, i1 true, i32 1, i32 2, i32 3)
  ; As LLVM 20 had it.
  call void @llvm.nvvm.cp.async.bulk.tensor.g2s.tile.2d(ptr addrspace(3) %tile, ptr addrspace(3) %tile, ptr %map, i32 %x, i32 %red, i16 0, i64 %d, i1 false, i1 true)
  ret void
}

!nvvm.annotations = !{!0}
!0 = !{ptr addrspace(1) @image, !"texture", i32 1}
