; target: nvptx64-nvidia-cuda sm_80 -print-after=legalize
declare void @use(ptr)

define i32 @promoted(i64 %both, i1 %flag) {
entry:
  %slot = alloca { i32, i32 }, align 8
  store i64 %both, ptr %slot
  %high = getelementptr i8, ptr %slot, i64 4
  br i1 %flag, label %change, label %done
change:
  store i32 7, ptr %high
  br label %done
done:
  %r = load i32, ptr %high
  ret i32 %r
}

; %a and %b share their bytes, and %c overlaps the life of both.
define void @shared() {
  %a = alloca [32 x i8]
  %b = alloca [16 x i8]
  %c = alloca [8 x i8]
  call void @llvm.lifetime.start.p0(ptr %c)
  call void @llvm.lifetime.start.p0(ptr %a)
  call void @use(ptr %a)
  call void @llvm.lifetime.end.p0(ptr %a)
  call void @llvm.lifetime.start.p0(ptr %b)
  call void @use(ptr %b)
  call void @use(ptr %c)
  ret void
}
