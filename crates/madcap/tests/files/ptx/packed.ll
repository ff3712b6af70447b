; target: nvptx64-nvidia-cuda sm_80
define void @f(ptr addrspace(1) %p, <2 x float> %x) {
  %h = load <4 x half>, ptr addrspace(1) %p, align 8
  %squared = fmul contract <4 x half> %h, %h
  %sum = fadd contract <4 x half> %squared, splat (half 1.0)
  store <4 x half> %sum, ptr addrspace(1) %p, align 8
  %b = fptrunc <2 x float> %x to <2 x bfloat>
  %doubled = fadd <2 x bfloat> %b, %b
  store volatile <2 x bfloat> %doubled, ptr addrspace(1) %p
  ret void
}
