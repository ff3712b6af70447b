; target: nvptx64-nvidia-cuda sm_80 -print-after=read
; LLVM 24's spellings.
define void @f(ptr %p) denormal_fpenv(float: preservesign) {
  store volatile float f0x3FB8AA3B, ptr %p
  store volatile float +inf, ptr %p
  store volatile half -qnan, ptr %p
  store volatile float 1.000000e-01, ptr %p
  store volatile <2 x bfloat> <bfloat 0.1, bfloat -inf>, ptr %p
  ret void
}
