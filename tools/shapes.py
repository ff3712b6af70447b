"""Writes inputs that are large in one way each.

python tools/shapes.py SHAPE SIZE GPU > input.ll
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

Lines = Iterator[str]


@dataclass(frozen=True)
class Vendor:
    convention: str
    thread_id: str

    @staticmethod
    def of(gpu: str) -> "Vendor":
        if gpu.startswith("sm_"):
            return Vendor("ptx_kernel", "llvm.nvvm.read.ptx.sreg.tid.x")
        return Vendor("amdgpu_kernel", "llvm.amdgcn.workitem.id.x")

    def kernel(self, body: Lines, name: str = "k") -> Lines:
        """The body has the uniform `%n`, the thread's `%id`, its element `%p`, and that element's value `%v0`."""
        yield f"define {self.convention} void @{name}(ptr addrspace(1) %data, i32 %n) {{\nentry:"
        yield f"%id = call i32 @{self.thread_id}()"
        yield "%p = getelementptr i32, ptr addrspace(1) %data, i32 %id"
        yield "%v0 = load i32, ptr addrspace(1) %p"
        yield from body
        yield "ret void\n}"


def straight_line(size: int) -> Lines:
    for i in range(size):
        yield f"%from{i} = getelementptr i32, ptr addrspace(1) %p, i32 {i * 67}"
        yield f"%x{i} = load i32, ptr addrspace(1) %from{i}"
        yield f"%y{i} = mul i32 %x{i}, %v{max(i - 20, 0)}"
        yield f"%v{i + 1} = xor i32 %y{i}, %v{i}"
        if i % 8 == 7 or i == size - 1:
            yield f"store i32 %v{i + 1}, ptr addrspace(1) %from{i}"


def branches(size: int) -> Lines:
    """Every other one is divergent."""
    yield "br label %test0"
    for i in range(size):
        yield f"test{i}:\n%c{i} = icmp ult i32 {'%n' if i % 2 else f'%v{i}'}, {i * 7919 % 65521 + 1}"
        yield f"br i1 %c{i}, label %then{i}, label %join{i}"
        yield f"then{i}:\n%x{i} = mul i32 %v{i}, %id\nstore i32 %x{i}, ptr addrspace(1) %p\nbr label %join{i}"
        yield f"join{i}:\n%v{i + 1} = phi i32 [ %v{i}, %test{i} ], [ %x{i}, %then{i} ]\nbr label %test{i + 1}"
    yield f"test{size}:\nstore i32 %v{size}, ptr addrspace(1) %p"


def loop_nest(size: int) -> Lines:
    yield "br label %head0"
    for i in range(size):
        outer = f"%head{i - 1}" if i else "%entry"
        yield f"head{i}:\n%i{i} = phi i32 [ 0, {outer} ], [ %next{i}, %tail{i} ]"
        yield f"%v{i + 1} = xor i32 %v{i}, %i{i}\nbr label %head{i + 1}"
    yield f"head{size}:\nstore volatile i32 %v{size}, ptr addrspace(1) %p\nbr label %tail{size - 1}"
    for i in reversed(range(size)):
        yield f"tail{i}:\n%next{i} = add i32 %i{i}, 1\n%c{i} = icmp ult i32 %next{i}, %n"
        yield f"br i1 %c{i}, label %head{i}, label {f'%tail{i - 1}' if i else '%done'}"
    yield "done:"


def switch(size: int) -> Lines:
    """The first half of the cases are dense, and the rest sparse."""
    cases = (f"i32 {i if 2 * i < size else i * 1009}, label %case{i}" for i in range(size))
    yield f"switch i32 %v0, label %done [ {' '.join(cases)} ]"
    for i in range(size):
        yield f"case{i}:\n%x{i} = mul i32 %id, {2 * i + 3}\nbr label %done"
    yield f"done:\n%x = phi i32 [ 0, %entry ], {', '.join(f'[ %x{i}, %case{i} ]' for i in range(size))}"
    yield "store i32 %x, ptr addrspace(1) %p"


def wide_vector(size: int) -> Lines:
    ty = f"<{size} x float>"
    yield f"%a = load {ty}, ptr addrspace(1) %p, align 16"
    backward = ", ".join(f"i32 {lane}" for lane in reversed(range(size)))
    yield f"%b = shufflevector {ty} %a, {ty} poison, <{size} x i32> <{backward}>"
    yield f"%c = fmul {ty} %a, %a\n%d = fsub {ty} %c, %b"
    yield f"store {ty} %d, ptr addrspace(1) %p, align 16"


def kernels(vendor: Vendor, size: int) -> Lines:
    for i in range(size):
        yield from vendor.kernel(straight_line(4), f"k{i}")


def initialiser(vendor: Vendor, size: int) -> Lines:
    items = ", ".join(f"i32 {i * 7919 % 65521}" for i in range(size))
    yield f"@table = addrspace(1) global [{size} x i32] [{items}]"
    use = ["%at = getelementptr i32, ptr addrspace(1) @table, i32 %v0", "store i32 %n, ptr addrspace(1) %at"]
    yield from vendor.kernel(iter(use))


def long_macro(_: Vendor, size: int) -> Lines:
    yield ".macro step to, from"
    yield from (f"v_mul_f32 v[\\to + {i % 64}], {i}.5, v[\\from + {i % 7}]" for i in range(size))
    yield ".endm\nstep 0, 8\nstep 64, 0\ns_endpgm"


@dataclass(frozen=True)
class Shape:
    lines: Callable[[Vendor, int], Lines]
    # The smaller of the two sizes that are compared.
    size: int
    is_assembly: bool = False

    def text(self, gpu: str, size: int) -> str:
        vendor = Vendor.of(gpu)
        declarations = [] if self.is_assembly else [f"declare i32 @{vendor.thread_id}()"]
        return "\n".join([*self.lines(vendor, size), *declarations, ""])


def one_kernel(body: Callable[[int], Lines], size: int) -> Shape:
    return Shape(lambda vendor, size: vendor.kernel(body(size)), size)


SHAPES = {
    "block": one_kernel(straight_line, 5000),
    "branches": one_kernel(branches, 3000),
    "loop-nest": one_kernel(loop_nest, 100),
    "kernels": Shape(kernels, 500),
    "switch": one_kernel(switch, 2000),
    "wide-vector": one_kernel(wide_vector, 1600),
    "initialiser": Shape(initialiser, 100_000),
    "macro": Shape(long_macro, 10_000, is_assembly=True),
}

if __name__ == "__main__":
    shape, size, gpu = sys.argv[1:]
    sys.stdout.write(SHAPES[shape].text(gpu, int(size)))
