; y[i] = a * x[i] + y[i], one element for each thread, in groups of 256.
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @saxpy(i32 %n, float %a, ptr addrspace(1) noalias readonly %x, ptr addrspace(1) noalias %y) {
entry:
  %block = call i32 @llvm.amdgcn.workgroup.id.x()
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %first = mul i32 %block, 256
  %i = add i32 %first, %thread
  %inside = icmp slt i32 %i, %n
  br i1 %inside, label %work, label %done

work:
  %from = getelementptr inbounds float, ptr addrspace(1) %x, i32 %i
  %to = getelementptr inbounds float, ptr addrspace(1) %y, i32 %i
  %xi = load float, ptr addrspace(1) %from
  %yi = load float, ptr addrspace(1) %to
  %product = fmul contract float %a, %xi
  %sum = fadd contract float %product, %yi
  store float %sum, ptr addrspace(1) %to
  br label %done

done:
  ret void
}
