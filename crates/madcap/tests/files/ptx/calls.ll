; target: nvptx64-nvidia-cuda sm_80
; The parameter ABI: extension, aggregates, byval, pointers to functions, variadic functions.
%S = type { i8, i32, half, ptr }
@format = private constant [4 x i8] c"%d\0A\00"
declare %S @takes_all(i1, i8 signext, half, <3 x float>, i128, %S, ptr byval(%S) align 8)
declare i32 @vprintf(ptr, ptr)
declare void @variadic(i32, ...)

define signext i8 @caller(i8 %small, %S %s, ptr byval(%S) align 8 %object, ptr %function) {
  %r = call %S @takes_all(i1 true, i8 signext %small, half 1.0, <3 x float> zeroinitializer, i128 -1, %S %s, ptr byval(%S) align 8 %object)
  %n = extractvalue %S %r, 1
  %buffer = alloca i32
  store i32 %n, ptr %buffer
  %printed = call i32 @vprintf(ptr @format, ptr %buffer)
  call void (i32, ...) @variadic(i32 2, i32 %n, double 2.0)
  %back = call i8 %function(i16 7)
  ret i8 %back
}

define double @first_double(i32 %count, ...) {
  %list = alloca ptr
  call void @llvm.va_start.p0(ptr %list)
  %skipped = va_arg ptr %list, i32
  %value = va_arg ptr %list, double
  ret double %value
}
