; The dialect of LLVM 7, which NVVM IR keeps: no type on 'byval', no alignment on atomics, and longer subprograms.
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

%pair = type { i8, i64 }

declare { i32, i1 } @llvm.nvvm.shfl.sync.i32(i32, i32, i32, i32, i32)

define void @kernel(%pair* byval align 8 %in, i64 addrspace(1)* %out) !dbg !5 {
  br label %first

; Its operand comes later, and the record does not give its type.
second:
  %old = atomicrmw add i64 addrspace(1)* %out, i64 %wide seq_cst
  %narrow = trunc i64 %old to i32
  %both = call { i32, i1 } @llvm.nvvm.shfl.sync.i32(i32 -1, i32 3, i32 %narrow, i32 1, i32 31)
  %theirs = extractvalue { i32, i1 } %both, 0
  %mask = call i32 asm "activemask.b32 $0;", "=r"() convergent
  %word = bitcast i64 addrspace(1)* %out to i32 addrspace(1)*
  %swap = cmpxchg weak i32 addrspace(1)* %word, i32 %theirs, i32 %mask monotonic monotonic
  ret void

first:
  %at = getelementptr inbounds %pair, %pair* %in, i64 0, i32 1, !dbg !7
  %wide = load i64, i64* %at, align 8, !dbg !7
  br label %second
}

!nvvm.annotations = !{!0}
!llvm.module.flags = !{!1}
!llvm.dbg.cu = !{!2}
!0 = !{void (%pair*, i64 addrspace(1)*)* @kernel, !"kernel", i32 1}
!1 = !{i32 2, !"Debug Info Version", i32 3}
!2 = distinct !DICompileUnit(language: DW_LANG_Python, file: !3, emissionKind: LineTablesOnly)
!3 = !DIFile(filename: "k.py", directory: "/src")
!5 = distinct !DISubprogram(name: "kernel", file: !3, line: 10, isDefinition: true, unit: !2)
!7 = !DILocation(line: 11, column: 3, scope: !5)
