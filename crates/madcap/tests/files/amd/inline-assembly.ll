; target: amdgcn-amd-amdhsa gfx942
define i32 @operands(i32 %x, i32 %y) {
  %tied = call i32 asm "v_mad_u32_u24 $0, $0, $2, ${3}", "=v,0,v,n"(i32 %x, i32 %y, i32 7)
  %named = call i64 asm sideeffect "v_mad_u64_u32 $0, vcc, $1, $1, 0", "={v[4:5]},{v8},~{vcc},~{v40}"(i32 %tied)
  %low = trunc i64 %named to i32
  ret i32 %low
}
