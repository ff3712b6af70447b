; target: nvptx64-nvidia-cuda sm_80 -print-after=read
; Forward references, numbering with gaps, quoted names, constant expressions and every kind of metadata.
source_filename = "syntax.cu"
$group = comdat any
%pair = type { %inner, [2 x i16] }
%inner = type <{ i8, i32 }>
@table = addrspace(1) global [4 x %pair] zeroinitializer, comdat($group), align 8, !dbg !9

define i32 @"odd name\22"(i32 %0, ptr nocapture readonly align(4) %"p q", <2 x i32> %v) #0 !dbg !3 {
  br label %7
tail: /* defined before the block that dominates it } */
  %sum = add nuw nsw i32 %10, ptrtoint (ptr addrspace(1) getelementptr inbounds ([4 x %pair], ptr addrspace(1) @table, i64 0, i64 1, i32 1) to i32)
    #dbg_value(i32 %sum, !5, !DIExpression(DW_OP_plus_uconst, 4), !4)
  ret i32 %sum, !dbg !4
7:
  %i = phi i32 [ 0, %1 ], [ %10, %7 ], [ %10, %7 ]
  %at = getelementptr inbounds nuw %pair, ptr %"p q", i32 %i, i32 1, i32 1
  load volatile i16, ptr %at, align 2, !nontemporal !{i32 1}
  %mixed = shufflevector <2 x i32> %v, <2 x i32> splat (i32 3), <3 x i32> <i32 1, i32 poison, i32 2>
  %10 = extractelement <3 x i32> %mixed, i32 %0
  %checked = call { i32, i1 } @llvm.sadd.with.overflow.i32(i32 %10, i32 u0xFF) [ "tag"(i32 %i) ]
  %swap = cmpxchg weak ptr %at, i32 0, i32 %i syncscope("block") release acquire
  switch i32 %10, label %tail [ i32 1, label %7  i32 2, label %7 ], !llvm.loop !7
}

attributes #0 = { nounwind memory(argmem: readwrite) alignstack=16 "key"="value" }
!llvm.dbg.cu = !{!0}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug, globals: !{!9})
!1 = !DIFile(filename: "syntax.cu", directory: "src")
!3 = distinct !DISubprogram(name: "f", file: !1, line: 1, flags: DIFlagPrototyped | DIFlagArtificial, unit: !0)
!4 = !DILocation(line: 2, column: 3, scope: !3)
!5 = !DILocalVariable(name: "sum", scope: !3, type: !DIDerivedType(tag: DW_TAG_member, baseType: null, extraData: i32 -1))
!7 = distinct !{!7, !{!"llvm.loop.unroll.disable"}}
!9 = !DIGlobalVariableExpression(var: !DIGlobalVariable(name: "table"), expr: !DIExpression())
^0 = module: (path: "a.o", hash: (0, 0, 0, 0, 0))
