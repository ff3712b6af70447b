"""Three Triton kernels, and how to compile them without a GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
    "gfx1100": GPUTarget("hip", "gfx1100", 32),
}


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + lanes
    row = tl.load(x + at, mask=lanes < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0), mask=lanes < columns)


@triton.jit
def matmul(a, b, out, n, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * n + inner[None, :])
        total = tl.dot(left, tl.load(b + inner[:, None] * n + columns[None, :]), total)
    tl.store(out + rows[:, None] * n + columns[None, :], total)


@triton.jit
def attention(q, k, v, out, n, TILE: tl.constexpr):
    head = tl.arange(0, TILE)[None, :]
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None] * TILE + head
    queries = tl.load(q + rows)
    most = tl.full((TILE,), -float("inf"), tl.float32)
    weight = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, 32):
        at = (start + tl.arange(0, 32))[:, None] * TILE + head
        scores = tl.dot(queries, tl.trans(tl.load(k + at))) * 0.125
        new_most = tl.maximum(most, tl.max(scores, 1))
        powers, fade = tl.exp(scores - new_most[:, None]), tl.exp(most - new_most)
        weight = weight * fade + tl.sum(powers, 1)
        total = tl.dot(powers.to(tl.float16), tl.load(v + at), total * fade[:, None])
        most = new_most
    tl.store(out + rows, total / weight[:, None])


SHAPES = {
    "softmax": (softmax, ["*fp32", "*fp32", "i32"], 256),
    "matmul": (matmul, ["*fp16", "*fp16", "*fp32", "i32"], 64),
    "attention": (attention, ["*fp16", "*fp16", "*fp16", "*fp32", "i32"], 64),
}


def build(function, types, constant, gpu, **options):
    """The last parameter is the constant. All but softmax's length are multiples of 16."""
    signature = dict(zip(function.arg_names, [*types, "constexpr"]))
    aligned = {(at,): [["tt.divisibility", 16]] for at in range(len(types) - (function is softmax))}
    source = ASTSource(function, signature, {function.arg_names[-1]: constant}, aligned)
    return triton.compile(source, target=TARGETS[gpu], options=options)
