"""Needs Triton, but no GPU."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton import knobs
from triton_kernels import SHAPES, TARGETS, build

import madcap

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def fresh_triton(tmp_path):
    with knobs.runtime.scope(), knobs.cache.scope():
        knobs.cache.dir = str(tmp_path)
        yield


def normalised(scores):
    powers = np.exp(scores - scores.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def problem(name):
    """The inputs, the right answer, the length and the grid."""
    if name == "softmax":
        x = RANDOM.normal(size=(3, 200)).astype(np.float32)
        return [x], normalised(x), 200, 3
    halves = RANDOM.normal(size=(3, 128, 128 if name == "matmul" else 64)).astype(np.float16)
    a, b, c = halves.astype(np.float32)
    if name == "matmul":
        return halves[:2], a @ b, 128, (2, 2)
    return halves, normalised(a @ b.T / 8) @ c, 128, 2


@pytest.mark.parametrize("gpu", TARGETS)
@pytest.mark.parametrize("name", SHAPES)
def test_kernels_give_numpy_answers(name, gpu):
    madcap.use_in_triton(fallback=False)
    kernel = build(*SHAPES[name], gpu)
    code = kernel.asm["ptx" if gpu.startswith("sm") else "hsaco"]
    assert kernel.metadata.name == name and ".loc" in kernel.asm.get("ptx", kernel.asm.get("amdgcn"))
    if gpu == "sm_90" and name != "softmax":
        # The emulator has no wgmma, so this is only assembled.
        assert "wgmma.mma_async" in code and kernel.asm["cubin"].startswith(b"\x7fELF")
        return
    inputs, wanted, length, grid = problem(name)
    out, no_scratch = np.zeros_like(wanted), [np.uint64(0)] * 2
    launch = {
        "grid": grid,
        "block": kernel.metadata.num_warps * TARGETS[gpu].warp_size,
        "shared": kernel.metadata.shared,
    }
    madcap.run(code, *inputs, out, np.int32(length), *no_scratch, **launch)
    np.testing.assert_allclose(out, wanted, rtol=1e-3, atol=1e-3 if name != "softmax" else 0)


@triton.jit
def square_plus(x, ADDEND: tl.constexpr):
    value = tl.load(x)
    tl.store(x + 1, value * value + ADDEND)


def test_options_are_honoured():
    madcap.use_in_triton(fallback=False)
    fused = build(square_plus, ["*fp32"], 1.0, "sm_80", ptx_version=83).asm["ptx"]
    assert "madcap" in fused and "fma.rn" in fused and ".version 8.3" in fused
    assert "fma" not in build(square_plus, ["*fp32"], 1.0, "sm_80", enable_fp_fusion=False).asm["ptx"]
    assert "v_fma" not in build(square_plus, ["*fp32"], 1.0, "gfx942", enable_fp_fusion=False).asm["amdgcn"]
    with knobs.compilation.scope():
        knobs.compilation.disable_line_info = True
        assert ".loc" not in build(square_plus, ["*fp32"], 1.0, "sm_80").asm["ptx"]


def test_an_earlier_hook_stays_and_the_cache_tells_them_apart():
    calls = []

    def earlier(*arguments):
        calls.extend(arguments[:1])
        return "earlier", "0"

    knobs.runtime.add_stages_inspection_hook = earlier
    assert "madcap" not in build(square_plus, ["*fp32"], 1.0, "sm_80").asm["ptx"]
    madcap.use_in_triton()
    madcap.use_in_triton()
    assert "madcap" in build(square_plus, ["*fp32"], 1.0, "sm_80").asm["ptx"]
    key, _ = knobs.runtime.add_stages_inspection_hook()
    assert len(calls) == 2 and key.startswith("earlier") and key.count(madcap.__version__) == 1


def test_a_refused_kernel_falls_back_with_a_warning(monkeypatch):
    monkeypatch.setattr("madcap._triton._amd_features", lambda: "+warp-drive")
    madcap.use_in_triton(fallback=False)
    with pytest.raises(madcap.Error, match="warp-drive"):
        build(square_plus, ["*fp32"], 1.0, "gfx942")
    madcap.use_in_triton()
    with pytest.warns(UserWarning, match="Triton's own '(amdgcn|hsaco)' stage is used"):
        code = build(square_plus, ["*fp32"], 1.0, "gfx942").asm["hsaco"]
    x = np.array([3, 0], np.float32)
    madcap.run(code, x, np.uint64(0), np.uint64(0), grid=1, block=256)
    assert x[1] == 10
