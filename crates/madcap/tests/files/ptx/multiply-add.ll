; target: ptx32 sm_20 -mattr=+ptx20
define ptx_device float @fused_by_default(float %a, float %b, float %c) {
  %m = fmul float %a, %b
  %r = fsub float %c, %m
  ret float %r
}

define i16 @constants(i16 %a) {
  %m = mul i16 %a, 77
  %r = add i16 %m, 99
  ret i16 %r
}

define i32 @successor_through_select(i32 %n, i32 %m, i32 %c) {
  %next = add i32 %n, 1
  %p = icmp slt i32 %c, 1
  %s = select i1 %p, i32 1, i32 %next
  %r = mul i32 %s, %m
  ret i32 %r
}

define i64 @guarded_product(i64 %a, i64 %b, i64 %c, i1 %p) {
  %m = mul i64 %a, %b
  %s = select i1 %p, i64 %m, i64 0
  %r = add i64 %c, %s
  ret i64 %r
}

define i32 @shared_product(i32 %a, i32 %b, i32 %c) {
  %m = mul i32 %a, %b
  %s = add i32 %m, %c
  %r = xor i32 %m, %s
  ret i32 %r
}

define i32 @division(i32 %a) {
  %r = sdiv i32 %a, 8191
  ret i32 %r
}
