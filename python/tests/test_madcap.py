import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import madcap

ROOT = Path(__file__).parents[2]
SAXPY = {"sm_80": ROOT / "examples/saxpy.ll", "gfx1100": ROOT / "examples/saxpy-amd.ll"}
LIBRARY = ROOT / "crates/madcap/tests/bitcode/library.19.bc"
PTX = madcap.compile(SAXPY["sm_80"].read_text(), gpu="sm_80")


def saxpy(module, x, y, **launch):
    madcap.run(module, np.int32(y.size), np.float32(0.1), x, y, grid=2, block=256, **launch)


@pytest.mark.parametrize("gpu", SAXPY)
def test_compiled_and_interpreted_kernels_give_numpy_answers(gpu):
    ir = SAXPY[gpu].read_text()
    output = madcap.compile(ir, gpu=gpu)
    assert output == madcap.compile(ir.encode(), gpu=gpu) == madcap.compile(bytearray(ir.encode()), gpu=gpu)
    (kernel,) = output.kernels
    assert kernel.name == "saxpy"
    assert kernel.resources is None if gpu == "sm_80" else kernel.resources.vgprs > 0
    x = np.arange(300, dtype=np.float32)
    for module, launch in [(output, {}), (output.code, {}), (ir, {"gpu": gpu}), (ir, {})]:
        y = np.ones_like(x)
        saxpy(module, x, y, **launch)
        np.testing.assert_allclose(y, 0.1 * x + 1, rtol=1e-6)


def test_views_and_shared_arrays():
    whole = np.ones((4, 6), np.float32)
    saxpy(PTX, np.arange(12, dtype=np.float32), whole[:, ::2])
    np.testing.assert_allclose(whole[:, ::2].ravel(), 1 + 0.1 * np.arange(12), rtol=1e-6)
    assert (whole[:, 1::2] == 1).all()
    both = np.ones(8, np.float32)
    saxpy(PTX, both, both)
    np.testing.assert_allclose(both, 1.1, rtol=1e-6)
    with pytest.raises(ValueError, match="argument 4 overlaps"):
        saxpy(PTX, both[:6], both[2:])


def test_a_failed_run_changes_nothing():
    short, y = np.ones(3, np.float32), np.ones(300, np.float32)
    with pytest.raises(madcap.Error, match="argument 3"):
        saxpy(PTX, short, y)
    y.flags.writeable = False
    with pytest.raises(madcap.Error, match="argument 4, which is read-only"):
        saxpy(PTX, y.copy(), y)
    assert (y == 1).all()
    with pytest.raises(TypeError, match="np.int32"):
        madcap.run(PTX, 300, 0.1, y, y, grid=1, block=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gpu": "sm80"}, "did you mean 'sm_80'"),
        ({"gpu": "sm_80"}, "k.ll:1:8: error: expected a type"),
        ({"gpu": "sm_80", "emit": "elf"}, "the choices are asm, obj, hsaco"),
        ({"gpu": "sm_80", "opt_level": -1}, "from 0 to 3"),
        ({"gpu": "sm_80", "link": ["missing.bc"]}, "cannot read 'missing.bc'"),
        ({"gpu": "sm_80", "link": [b"BC\xc0\xde"]}, "the bitcode is damaged"),
    ],
)
def test_errors(options, message):
    with pytest.raises(madcap.Error, match=message):
        madcap.compile("define oops", name="k.ll", **options)


def test_options_reach_the_code():
    ir = SAXPY["sm_80"].read_text()
    code = madcap.compile(ir, "sm_80", fp_contract="off", features="+ptx85", flush_denormals=True).code
    assert b"fma.rn.f32" in PTX.code and b"mul.rn.ftz.f32" in code and b".version 8.5" in code


def test_threads_share_a_compiler_and_its_library():
    ir = "declare i32 @scaled(i32)\ndefine i32 @f(i32 %x) { %y = call i32 @scaled(i32 %x) ret i32 %y }"
    compiler = madcap.Compiler("sm_80", link=[LIBRARY])
    with ThreadPoolExecutor(8) as pool:
        (code,) = {output.code for output in pool.map(compiler.compile, [ir] * 200)}
    assert b".extern" not in code and code == madcap.compile(ir, "sm_80", link=[LIBRARY.read_bytes()]).code


def test_assembling_and_disassembling():
    assert "\ts_endpgm\n" in madcap.disassemble(madcap.assemble("s_endpgm", "gfx942"))


@pytest.mark.parametrize(
    "command", [[Path(sysconfig.get_path("scripts")) / "madcap"], [sys.executable, "-m", "madcap"]]
)
def test_the_command(command):
    done = subprocess.run([*command, "compile", SAXPY["sm_80"], "--gpu", "sm_80", "-o", "-"], capture_output=True)
    assert (done.returncode, done.stdout) == (0, PTX.code)
    assert subprocess.run([*command, "compile"], capture_output=True).returncode == 1


def test_multiply_adds_and_warnings():
    ir = (ROOT / "examples/dot.ll").read_text()
    output = madcap.compile(ir, gpu="sm_80", report=True)
    found = [(each.line, each.instruction, each.reasons) for each in output.multiply_adds]
    assert found == [(10, "fma.rn.f32", []), (11, None, ["no-contract-flag"])]
    (warning,) = madcap.compile(ir, gpu="sm_80", fp_contract="portable", features="+no-fma").warnings
    assert "leaves unfused" in warning
