"""The device, the numeric precision, and the batch sizes that suit them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch

from baselines.runtime.distributed import get_distributed_state
from baselines.runtime.launcher import get_launcher_precision

Precision = Literal["auto", "fp32", "bf16", "fp16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
PRECISIONS_BY_LAUNCHER_NAME: dict[str, Precision] = {"no": "fp32", "bf16": "bf16", "fp16": "fp16"}

_MIN_LENGTH_STEP = 32
_LENGTHS_PER_DOUBLING = 8


def get_device() -> torch.device:
    return torch.device(get_distributed_state().device)


def is_cpu() -> bool:
    return get_device().type == "cpu"


def is_cuda() -> bool:
    return get_device().type == "cuda"


def has_native_bf16() -> bool:
    """Return whether the device has bf16 instructions. Emulated bf16 is slower than fp32."""
    if is_cuda():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return is_cpu() and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def resolve_precision(precision: Precision, fits_fp16: bool = False) -> Precision:
    """Replace `auto` with the launcher's `--mixed_precision`, or else with the device's fastest safe precision.

    `fits_fp16` is whether the model is known not to overflow in fp16.
    """
    if precision != "auto":
        return precision
    get_distributed_state()  # Validates the launcher's options.
    if launcher_precision := get_launcher_precision():
        return PRECISIONS_BY_LAUNCHER_NAME[launcher_precision]
    if has_native_bf16():
        return "bf16"
    return "fp16" if fits_fp16 and is_cuda() else "fp32"


def enable_autocast(precision: Precision) -> torch.autocast:
    dtype = DTYPES[resolve_precision(precision)]
    if dtype == torch.float32:
        return torch.autocast(get_device().type, enabled=False)
    return torch.autocast(get_device().type, dtype)


def get_default_token_limit() -> int:
    """Return the default number of tokens per batch. A CPU is fastest on batches that fit its cache."""
    return 1024 if is_cpu() else 32_768


def get_cache_chunk_size() -> int:
    """Return the number of texts to process between writes to the feature cache: a few seconds of work."""
    return 64 if is_cpu() else 2048


def get_padded_length(length: int) -> int:
    """Round `length` up to one of a few sizes on a GPU, which plans kernels for each new shape."""
    if is_cpu():
        return length
    power_of_two_below = 1 << (length.bit_length() - 1)
    step = max(power_of_two_below // _LENGTHS_PER_DOUBLING, _MIN_LENGTH_STEP)
    return length + -length % step


def pin_memory(tensor: torch.Tensor) -> torch.Tensor:
    """Return `tensor` in page-locked memory, from which a GPU can copy it asynchronously."""
    if not is_cuda():
        return tensor
    with torch.cuda.device(get_device()):  # A new thread starts on the first GPU.
        return tensor.pin_memory()


def seed_generators(seed: int) -> None:
    """Seed the CPU and this process's device. Unlike `torch.manual_seed`, it is fast enough to call every step."""
    torch.default_generator.manual_seed(seed)
    if not is_cpu():
        torch.get_device_module(get_device()).manual_seed(seed)


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Seed torch's generators within the block, and restore their state afterwards."""
    with torch.random.fork_rng([] if is_cpu() else [get_device()], device_type=get_device().type):
        seed_generators(seed)
        yield
