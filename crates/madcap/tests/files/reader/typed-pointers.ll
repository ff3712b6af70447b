; target: nvptx64-nvidia-cuda sm_70
; Typed pointers and `nvvm.annotations`, as older front ends write them.
@counter = addrspace(1) global i32 0

define void @old(float addrspace(1)* %out, void (i8*)* %callback) {
  %bytes = bitcast float addrspace(1)* %out to i8 addrspace(1)*
  store i8 1, i8 addrspace(1)* %bytes
  ret void
}

!nvvm.annotations = !{!0, !1}
!0 = !{void (float addrspace(1)*, void (i8*)*)* @old, !"kernel", i32 1, !"maxntidy", i32 4, !"maxntidx", i32 32}
!1 = !{i32 addrspace(1)* @counter, !"managed", i32 1}
