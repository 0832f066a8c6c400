"""Create the `Accelerator` of one training run, for a single process, DDP or FSDP."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, DistributedType, FullyShardedDataParallelPlugin
from accelerate.state import AcceleratorState
lazy from torch.distributed.fsdp import MixedPrecisionPolicy

from baselines.engine import hardware
from baselines.engine.trainable import AnyNetwork, TrainableDetector
from baselines.runtime.distributed import get_distributed_state
from baselines.runtime.launcher import is_fsdp_requested, read_launch_command
from scorer.errors import Setting, UsageError


@contextmanager
def open_accelerator(detector: TrainableDetector) -> Iterator[Accelerator]:
    """Yield an `Accelerator` in the detector's precision.

    accelerate keeps the precision in a process-wide singleton, but the members of an ensemble each have their own.
    The singleton is therefore replaced within the block, and restored for any `Accelerator` of the caller's.
    """
    precision = detector.effective_precision
    _check_precision_conflict(precision)
    process_state = get_distributed_state()
    distributed_type, previous_state = process_state.distributed_type, dict(AcceleratorState._shared_state)
    AcceleratorState._reset_state()
    try:
        fsdp_plugin = _build_fsdp_plugin(detector.network) if is_fsdp_requested() else None
        accelerator = Accelerator(
            mixed_precision="no" if precision == "fp32" else precision,
            cpu=hardware.is_cpu(),
            fsdp_plugin=fsdp_plugin,
            kwargs_handlers=[DistributedDataParallelKwargs(gradient_as_bucket_view=True)],
        )
        # torch supports both of these on a CPU, but accelerate enables them only on other devices.
        if fsdp_plugin and accelerator.distributed_type == DistributedType.MULTI_CPU:
            accelerator.state.distributed_type = process_state.distributed_type = DistributedType.FSDP
            accelerator.state.fsdp_plugin = fsdp_plugin
        if precision == "fp16" and hardware.is_cpu():
            accelerator.native_amp, accelerator.scaler = True, torch.amp.GradScaler("cpu")
        yield accelerator
    finally:
        AcceleratorState._reset_state()
        AcceleratorState._shared_state.update(previous_state)
        process_state.distributed_type = distributed_type


def _check_precision_conflict(precision: hardware.Precision) -> None:
    command = read_launch_command()
    option = command.options.get("mixed_precision") if command else None
    if option and hardware.PRECISIONS_BY_LAUNCHER_NAME[str(option)] != precision:
        raise UsageError(
            t"accelerate launch --mixed_precision {option} conflicts with {Setting('precision', precision)}; "
            t"remove the option, or use {Setting('precision', 'auto')}"
        )


def _build_fsdp_plugin(network: AnyNetwork) -> FullyShardedDataParallelPlugin:
    """Return an FSDP2 plugin for the launcher's options. By default, each transformer layer is one unit."""
    strategies = {os.environ.get(f"FSDP_{name}", "").lower() for name in ("SHARDING_STRATEGY", "RESHARD_AFTER_FORWARD")}
    plugin = FullyShardedDataParallelPlugin(
        fsdp_version=2,
        reshard_after_forward=strategies.isdisjoint({"shard_grad_op", "false"}),
        auto_wrap_policy=os.environ.get("FSDP_AUTO_WRAP_POLICY", "TRANSFORMER_BASED_WRAP"),
        state_dict_type=os.environ.get("FSDP_STATE_DICT_TYPE", "FULL_STATE_DICT"),
        mixed_precision_policy=MixedPrecisionPolicy(),  # Weights are not cast, so autocast acts as it does under DDP.
    )
    module_names = {type(module).__name__ for module in network.modules()}
    if plugin.transformer_cls_names_to_wrap is None:
        layer_names = getattr(network.backbone, "_no_split_modules", None) or ()
        plugin.transformer_cls_names_to_wrap = sorted(module_names.intersection(layer_names))
    if unknown_names := set(plugin.transformer_cls_names_to_wrap) - module_names:
        raise UsageError(
            f"accelerate launch --fsdp_transformer_layer_cls_to_wrap names {', '.join(sorted(unknown_names))}, "
            f"but the model's classes are {', '.join(sorted(module_names))}"
        )
    return plugin
