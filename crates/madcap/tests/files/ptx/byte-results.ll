; target: nvptx64-nvidia-cuda sm_80
; Each byte that a call returns is extended from its own register.
declare { i8, i8 } @pair()

define i32 @second() {
  %pair = call { i8, i8 } @pair()
  %byte = extractvalue { i8, i8 } %pair, 1
  %wide = sext i8 %byte to i32
  ret i32 %wide
}
