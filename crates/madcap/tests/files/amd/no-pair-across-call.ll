; target: amdgcn-amd-amdhsa gfx1100 -O0
; The copy of the first result must stay after the call, though a move before the call could be its partner.
define hidden i32 @twice(i32 %x) {
  %first = call i32 @three(i32 1, i32 2, i32 3)
  %second = call i32 @three(i32 4, i32 5, i32 %x)
  %sum = add i32 %first, %second
  ret i32 %sum
}
declare hidden i32 @three(i32, i32, i32)
