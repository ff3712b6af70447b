; target: amdgcn-amd-amdhsa gfx90a
; Right: acc[t] += (a[t] & 0xffffff) * (b[t] & 0xffffff) in 64 bits; the top bytes never count:
; a = 0x01000002, b = 3, acc = 0 gives 6.
declare i32 @llvm.amdgcn.workitem.id.x()
define amdgpu_kernel void @limb_mac(ptr addrspace(1) %acc, ptr addrspace(1) %a, ptr addrspace(1) %b) {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %pa = getelementptr i32, ptr addrspace(1) %a, i32 %t
  %pb = getelementptr i32, ptr addrspace(1) %b, i32 %t
  %pc = getelementptr i64, ptr addrspace(1) %acc, i32 %t
  %x = load i32, ptr addrspace(1) %pa, align 4
  %y = load i32, ptr addrspace(1) %pb, align 4
  %c = load i64, ptr addrspace(1) %pc, align 8
  %x24 = and i32 %x, 16777215
  %y24 = and i32 %y, 16777215
  %xw = zext i32 %x24 to i64
  %yw = zext i32 %y24 to i64
  %m = mul i64 %xw, %yw
  %s = add i64 %m, %c
  store i64 %s, ptr addrspace(1) %pc, align 8
  ret void
}
