; Adds up `values` into `*total`: by shuffles within each warp, then through shared memory, then by one atomic.
; Launch it with 256 threads to a block and one thread for each value.
target triple = "nvptx64-nvidia-cuda"

@warp_sums = internal addrspace(3) global [8 x i32] undef, align 16

define ptx_kernel void @block_sum(ptr noalias readonly %values, ptr %total) "nvvm.reqntid"="256" {
entry:
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %block, 256
  %i = add i32 %first, %thread
  %from = getelementptr inbounds i32, ptr %values, i32 %i
  %value = load i32, ptr %from
  br label %shuffle

shuffle:
  %distance = phi i32 [ 16, %entry ], [ %half, %shuffle ]
  %partial = phi i32 [ %value, %entry ], [ %sum, %shuffle ]
  %other = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %partial, i32 %distance, i32 31)
  %sum = add i32 %partial, %other
  %half = lshr i32 %distance, 1
  %more = icmp ne i32 %half, 0
  br i1 %more, label %shuffle, label %publish

publish:
  %warp = udiv i32 %thread, 32
  %slot = getelementptr inbounds [8 x i32], ptr addrspace(3) @warp_sums, i32 0, i32 %warp
  store i32 %sum, ptr addrspace(3) %slot
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  %leads = icmp eq i32 %thread, 0
  br i1 %leads, label %finish, label %done

finish:
  %sums = load <8 x i32>, ptr addrspace(3) @warp_sums, align 16
  %all = call i32 @llvm.vector.reduce.add.v8i32(<8 x i32> %sums)
  %old = atomicrmw add ptr %total, i32 %all syncscope("device") monotonic
  br label %done

done:
  ret void
}
