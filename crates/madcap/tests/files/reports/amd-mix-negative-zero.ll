; target: amdgcn-amd-amdhsa gfx90a
; Right: out[t] = half(in[t] * gain) keeps the sign of zero: in = -2.0, gain = 0.0 stores 0x8000.
; A mix instruction may stand in for the multiply only with -0.0 as its addend.
declare i32 @llvm.amdgcn.workitem.id.x()
define amdgpu_kernel void @scale_to_half(ptr addrspace(1) %out, ptr addrspace(1) %in, float %gain) #0 {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %src = getelementptr float, ptr addrspace(1) %in, i32 %t
  %x = load float, ptr addrspace(1) %src, align 4
  %m = fmul float %x, %gain
  %h = fptrunc float %m to half
  %dst = getelementptr half, ptr addrspace(1) %out, i32 %t
  store half %h, ptr addrspace(1) %dst, align 2
  ret void
}
attributes #0 = { nounwind }
