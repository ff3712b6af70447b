; A library with a function that no GPU can have, which only matters if it is reached.
@scale = linkonce_odr constant [2 x i32] [i32 3, i32 5]
@per_thread = thread_local global i32 0
@scaled = alias i32 (i32), ptr @times

define i32 @times(i32 %x) {
  %factor = call i32 @factor(i32 %x)
  %product = mul i32 %x, %factor
  ret i32 %product
}

define internal i32 @factor(i32 %x) {
  %odd = and i32 %x, 1
  %at = getelementptr i32, ptr @scale, i32 %odd
  %factor = load i32, ptr %at, align 4
  ret i32 %factor
}

define void @jumps(ptr %to) {
  indirectbr ptr %to, [label %there]
there:
  ret void
}
