; target: nvptx64-nvidia-cuda sm_52 -O0
; The branch for another GPU goes even at -O0.
@name = private constant [12 x i8] c"__CUDA_ARCH\00"
declare i32 @__nvvm_reflect(ptr)

define i32 @f() {
  %arch = call i32 @__nvvm_reflect(ptr @name)
  %is_new = icmp uge i32 %arch, 700
  br i1 %is_new, label %new, label %done
new:
  call void @llvm.nvvm.nanosleep(i32 1)
  br label %done
done:
  ret i32 %arch
}
