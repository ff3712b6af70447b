; target: nvptx64-nvidia-cuda sm_80
define ptx_kernel void @f(ptr %p) !dbg !2 {
  %x = load i32, ptr %p, !dbg !3
  %y = add i32 %x, 1, !dbg !4
  store i32 %y, ptr %p, !dbg !4
  ret void
}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "gr\C3\BCn \22\0A.cu", directory: "C:\\src")
!2 = distinct !DISubprogram(name: "f", file: !1, line: 10, unit: !0)
!3 = !DILocation(line: 11, column: 5, scope: !2)
!4 = !DILocation(line: 3, column: 1, scope: !5, inlinedAt: !3)
!5 = distinct !DILexicalBlockFile(scope: !2, file: !DIFile(filename: "/include/add.h", directory: "ignored"), discriminator: 0)
