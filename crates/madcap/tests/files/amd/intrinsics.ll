; target: amdgcn-amd-amdhsa gfx950
define i32 @eight_bit_floats(i32 %bytes, i32 %old) {
  %third = call float @llvm.amdgcn.cvt.f32.fp8(i32 %bytes, i32 2)
  %pair = call <2 x float> @llvm.amdgcn.cvt.pk.f32.bf8(i32 %bytes, i1 false)
  %second = extractelement <2 x float> %pair, i32 1
  %packed = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float %third, float %second, i32 %old, i1 true)
  ret i32 %packed
}

define <4 x half> @transposed(ptr addrspace(3) %tile) {
  %column = call <4 x half> @llvm.amdgcn.ds.read.tr16.b64.v4f16(ptr addrspace(3) %tile)
  ret <4 x half> %column
}

define float @mixed(<2 x half> %a, float %b, float %c) {
  %high = extractelement <2 x half> %a, i32 1
  %wide = fpext half %high to float
  %sum = call float @llvm.fma.f32(float %wide, float %b, float %c)
  %root = call afn float @llvm.sqrt.float(float %sum)
  ret float %root
}

define amdgpu_kernel void @indexed(ptr addrspace(8) %buffer) {
  %index = call i32 @llvm.amdgcn.workitem.id.x()
  %field = call i32 @llvm.amdgcn.struct.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 %index, i32 0, i32 0, i32 0)
  call void @llvm.amdgcn.struct.ptr.buffer.store.i32(i32 %field, ptr addrspace(8) %buffer, i32 %index, i32 4, i32 0, i32 0)
  ret void
}
