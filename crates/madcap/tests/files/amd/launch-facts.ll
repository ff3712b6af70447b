; target: amdgcn-amd-amdhsa gfx950
target triple = "amdgcn-amd-amdhsa"

@ready = addrspace(1) global i32 0
@llvm.global_ctors = appending addrspace(1) global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 1, ptr @prepare, ptr null }]

define internal void @prepare() {
  store i32 1, ptr addrspace(1) @ready
  ret void
}

define amdgpu_kernel void @flat(ptr addrspace(1) %out) "uniform-work-group-size"="true" !reqd_work_group_size !0 {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %offset = load i32, ptr addrspace(4) %hidden
  %y = call i32 @llvm.amdgcn.workitem.id.y()
  %sum = add i32 %offset, %y
  store i32 %sum, ptr addrspace(1) %out
  ret void
}

!llvm.module.flags = !{!1}
!0 = !{i32 64, i32 1, i32 1}
!1 = !{i32 1, !"amdhsa_code_object_version", i32 400}
