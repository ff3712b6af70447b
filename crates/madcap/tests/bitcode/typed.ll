; Typed pointers, annotations and constant expressions, which LLVM 13 can write.
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

%pair = type { i8, double }
%list = type <{ i16, %list* }>

declare i32 @elsewhere(i8*, ...)
declare void @llvm.memcpy.p0i8.p0i8.i64(i8*, i8*, i64, i1)
declare void @llvm.nvvm.membar.gl()

define void @kernel(%pair* byval(%pair) align 8 %in, i32* noalias %out, i32 signext %n) !dbg !5 {
entry:
  %copy = alloca %pair, i32 2, align 16
  %to = bitcast %pair* %copy to i8*
  %from = bitcast %pair* %in to i8*
  call void @llvm.memcpy.p0i8.p0i8.i64(i8* align 8 %to, i8* align 8 %from, i64 16, i1 false), !dbg !7
  call void @llvm.nvvm.membar.gl(), !dbg !7
  br label %head

; It uses values that the listing defines later.
tail:
  %square = mul nsw i32 %next, %next, !dbg !8
  %pick = select i1 %more, i32 %square, i32 %i
  store volatile i32 %pick, i32* %at, align 4
  switch i32 %square, label %head [ i32 -4, label %done  i32 9, label %done ], !llvm.loop !10

head:
  %i = phi i32 [ ptrtoint (i32 addrspace(3)* @counter to i32), %entry ], [ %next, %tail ]
  %next = add nuw i32 %i, %n
  %at = getelementptr inbounds i32, i32* %out, i32 %i
  %more = icmp sgt i32 %next, %n
  br i1 %more, label %tail, label %done

done:
  %old = atomicrmw umax i32* addrspacecast (i32 addrspace(3)* @counter to i32*), i32 %i monotonic, align 4
  %swap = cmpxchg i32* %out, i32 %old, i32 7 release acquire, align 4
  %seen = extractvalue { i32, i1 } %swap, 0
  fence seq_cst
  %clock = call i32 asm sideeffect "add.u32 $0, %clock, $1;", "=r,r"(i32 %seen), !dbg !8
  %entry.1 = load i16, i16 addrspace(1)* getelementptr ([3 x i16], [3 x i16] addrspace(1)* @0, i64 0, i64 2), align 2, !invariant.load !12
  %half = call fastcc <2 x float> @blend(i16 zeroext %entry.1, i128 -18446744073709551617)
  %printed = call i32 (i8*, ...) @elsewhere(i8* %to, i32 %clock, <2 x float> %half)
  ret void
}

@counter = internal addrspace(3) global i32 undef, align 4
@0 = private addrspace(1) constant [3 x i16] [i16 1, i16 -2, i16 0], align 2
@text = weak addrspace(1) global [4 x i8] c"a\22\FF\00", align 1
@head = addrspace(1) global %list <{ i16 3, %list* addrspacecast (%list addrspace(1)* @last to %list*) }>, align 8
@last = addrspace(1) externally_initialized global %list zeroinitializer, align 8
@lanes = addrspace(4) constant { <4 x half>, i128 } { <4 x half> <half 1.0, half 1.0, half 1.0, half 1.0>, i128 36893488147419103232 }, align 16

define internal fastcc <2 x float> @blend(i16 zeroext %a, i128 %b) noinline {
  %wide = xor i128 %b, 1267650600228229401496703205376
  %high = lshr exact i128 %wide, 70
  %word = trunc i128 %high to i32
  %x = uitofp i16 %a to float
  %y = fneg nnan float %x
  %one = insertelement <2 x float> <float 0.5, float undef>, float %y, i32 %word
  %two = shufflevector <2 x float> %one, <2 x float> <float 2.0, float 2.0>, <2 x i32> <i32 1, i32 2>
  %sum = fadd contract nsz <2 x float> %one, %two
  %less = fcmp fast ult <2 x float> %sum, zeroinitializer
  %quotient = fdiv arcp <2 x float> %sum, %two
  %result = select <2 x i1> %less, <2 x float> %quotient, <2 x float> %one
  ret <2 x float> %result
}

!nvvm.annotations = !{!0}
!llvm.module.flags = !{!1}
!llvm.dbg.cu = !{!2}
!0 = !{void (%pair*, i32*, i32)* @kernel, !"kernel", i32 1, !"maxntidx", i32 128}
!1 = !{i32 2, !"Debug Info Version", i32 3}
!2 = distinct !DICompileUnit(language: DW_LANG_C, file: !3, emissionKind: LineTablesOnly)
!3 = !DIFile(filename: "größe.cu", directory: "/src")
!4 = !DIFile(filename: "helpers.h", directory: "/include")
!5 = distinct !DISubprogram(name: "kernel", file: !3, line: 10, type: !6, unit: !2, spFlags: DISPFlagDefinition)
!6 = !DISubroutineType(types: !12)
!7 = !DILocation(line: 11, column: 3, scope: !5)
!8 = !DILocation(line: 40, column: 9, scope: !9)
!9 = !DILexicalBlockFile(scope: !5, file: !4, discriminator: 0)
!10 = distinct !{!10, !11}
!11 = !{!"llvm.loop.unroll.disable"}
!12 = !{}
