"""madcap in the place of Triton's `ptx`, `amdgcn` and `hsaco` stages."""

import hashlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from triton import knobs

from . import Error, Output, __version__, assemble, compile

Metadata = dict[str, Any]
Stage = Callable[[str, Metadata], str | bytes]


def install(fallback: bool) -> None:
    earlier = knobs.runtime.add_stages_inspection_hook
    earlier = earlier.earlier if isinstance(earlier, Hook) else earlier
    knobs.runtime.add_stages_inspection_hook = Hook(earlier, fallback)


@dataclass(frozen=True)
class Hook:
    """Triton calls this with no arguments for its cache keys, and with the stages to have them changed."""

    earlier: Callable[..., Any] | None
    fallback: bool

    @cached_property
    def _keys(self) -> tuple[str, str]:
        key = f"madcap-{__version__}-{'fallback' if self.fallback else 'strict'}"
        return key, hashlib.sha256(key.encode()).hexdigest()

    def __call__(self, *arguments: Any) -> Any:
        if not arguments:
            key, digest = self._keys
            earlier_key, earlier_digest = self.earlier() if self.earlier else ("", "")
            return f"{earlier_key}{key}", f"{earlier_digest}{digest}"
        backend, stages, options, *_ = arguments
        ours: dict[str, Stage] = {
            "ptx": lambda ir, metadata: _ptx(ir, metadata, options, backend.target.arch),
            "amdgcn": lambda ir, metadata: _amdgcn(ir, metadata, options),
            "hsaco": lambda listing, _: assemble(listing, options.arch, features=_amd_features()),
        }
        for name in ours.keys() & stages.keys():
            stages[name] = _with_fallback(name, ours[name], stages[name]) if self.fallback else ours[name]
        # The earlier hook comes last, so that what it wraps is madcap's stage.
        return self.earlier(*arguments) if self.earlier else None


def _with_fallback(name: str, ours: Stage, theirs: Stage) -> Stage:
    def stage(source: str, metadata: Metadata) -> str | bytes:
        try:
            return ours(source, metadata)
        except Error as error:
            warnings.warn(f"Triton's own '{name}' stage is used, since madcap says: {error}", stacklevel=2)
            return theirs(source, metadata)

    return stage


def _ptx(ir: str, metadata: Metadata, options: Any, capability: int) -> str:
    from triton.backends.nvidia.compiler import get_ptx_version_from_options, sm_arch_from_capability

    features = f"+ptx{get_ptx_version_from_options(options, capability)},+short-ptr"
    output = _compile(ir, sm_arch_from_capability(capability), features, options)
    return _listing(output, metadata, knobs.nvidia.dump_nvptx)


def _amdgcn(ir: str, metadata: Metadata, options: Any) -> str:
    return _listing(_compile(ir, options.arch, _amd_features(), options), metadata, knobs.amd.dump_amdgcn)


def _amd_features() -> str:
    return "+xnack" if knobs.compilation.enable_asan else ""


def _compile(ir: str, gpu: str, features: str, options: Any) -> Output:
    contraction = "fast" if options.enable_fp_fusion else "on"
    return compile(ir, gpu, name="<llir>", features=features, emit="asm", optimize_ir=False, fp_contract=contraction)


def _listing(output: Output, metadata: Metadata, dump: bool) -> str:
    (kernel,) = output.kernels
    metadata["name"] = kernel.name
    listing = output.code.decode()
    if dump:
        print(listing)
    return listing
