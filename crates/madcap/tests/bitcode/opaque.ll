; What LLVM 22 writes: newer flags and attributes, splats, debug records, and metadata as an argument.
target datalayout = "A5"
target triple = "amdgcn-amd-amdhsa"

module asm ".set answer, 42"

@table = protected addrspace(4) constant [2 x ptr addrspace(4)] [ptr addrspace(4) @table, ptr addrspace(4) getelementptr inbounds inrange(-8, 8) (i8, ptr addrspace(4) @table, i64 8)]
@second = hidden alias i64, getelementptr (i8, ptr addrspace(4) @table, i64 8)

define amdgpu_kernel void @kernel(ptr addrspace(1) initializes((0, 4), (8, 12)) %out, ptr addrspace(4) byref([4 x i32]) align 16 %in, i32 range(i32 0, 64) %n, <2 x i1> %mask) #0 !dbg !3 {
entry:
  %slot = alloca [4 x i32], align 16, addrspace(5)
    #dbg_declare(ptr addrspace(5) %slot, !6, !DIExpression(), !5)
  %four = load <4 x i32>, ptr addrspace(4) %in, align 16, !dbg !5
  %sum = add <4 x i32> %four, splat (i32 -3)
  store <4 x i32> %sum, ptr addrspace(5) %slot, align 16
  %index = zext nneg i32 %n to i64
  %short = trunc nuw nsw i64 %index to i16
  %odd = or disjoint i16 %short, 64
  %at = getelementptr nuw i8, ptr addrspace(5) %slot, i16 %odd
  %some = call <2 x i32> @llvm.masked.load.v2i32.p1(ptr addrspace(1) align 4 %out, <2 x i1> %mask, <2 x i32> poison)
  %lane = extractelement <2 x i32> %some, i32 1
  %small = icmp samesign ult i32 %lane, 5
  br i1 %small, label %more, label %done

more:
  %word = load i32, ptr addrspace(5) %at, align 4
  %twice = call i32 @twice(i32 %word, i128 1), !dbg !5
  br label %done

done:
  %value = phi i32 [ %lane, %entry ], [ %twice, %more ]
  %frozen = freeze i32 %value
  %old = atomicrmw uinc_wrap ptr addrspace(1) %out, i32 %frozen syncscope("agent") acq_rel, align 4
  %flag = load atomic i32, ptr addrspace(1) %out syncscope("workgroup-one-as") acquire, align 4
  %exec = call i32 @llvm.read_register.i32(metadata !7)
  %both = xor i32 %old, %exec
  store i32 %both, ptr addrspace(1) %out, align 4, !nontemporal !8
  store atomic i32 %flag, ptr addrspace(1) %out release, align 4
  ret void
}

define internal i32 @twice(i32 %x, i128 range(i128 1, -18446744073709551616) %unused) noinline willreturn memory(none) {
  %real = bitcast i32 %x to float
  %wide = fpext contract float %real to double
  %sum = call reassoc double @llvm.fma.f64(double %wide, double 2.0, double -0.0)
  %bits = fptosi double %sum to i32
  ret i32 %bits
}

declare i32 @llvm.read_register.i32(metadata) willreturn memory(read)

attributes #0 = { "amdgpu-flat-work-group-size"="1,64" "denormal-fp-math-f32"="preserve-sign,preserve-sign" }

!llvm.module.flags = !{!0, !9}
!llvm.dbg.cu = !{!1}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: FullDebug)
!2 = !DIFile(filename: "k.hip", directory: "/src")
!3 = distinct !DISubprogram(name: "kernel", file: !2, line: 1, type: !4, unit: !1, spFlags: DISPFlagDefinition)
!4 = !DISubroutineType(types: !{})
!5 = !DILocation(line: 2, column: 5, scope: !10)
!6 = !DILocalVariable(name: "slot", scope: !3)
!7 = !{!"exec_lo"}
!8 = !{i32 1}
!9 = !{i32 1, !"amdhsa_code_object_version", i32 500}
!10 = distinct !DILexicalBlock(scope: !3, file: !2, line: 2, column: 1)
