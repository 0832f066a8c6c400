"""The options of the `accelerate launch` command that started this process.

The launcher passes only some options to its workers, as environment variables, and it passes its own default for
`--mixed_precision` as if the user had chosen it. So its command line is read too.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

lazy import psutil
lazy from accelerate.commands.config.config_args import default_config_file, load_config_from_file
lazy from accelerate.commands.launch import launch_command_parser

from scorer.errors import Message, Setting, UsageError

_SUPPORTED_OPTIONS = frozenset({
    *("config_file", "quiet", "debug", "module", "no_python", "training_script", "training_script_args"),
    *("cpu", "multi_gpu", "gpu_ids", "num_processes", "num_cpu_threads_per_process", "enable_cpu_affinity"),
    *("num_machines", "machine_rank", "main_process_ip", "main_process_port", "same_network", "mpirun_hostfile"),
    *("rdzv_backend", "rdzv_conf", "max_restarts", "monitor_interval", "role", "tee", "log_dir"),
    *("mixed_precision", "dynamo_backend", "dynamo_mode", "dynamo_use_fullgraph", "dynamo_use_dynamic", "use_fsdp"),
})  # fmt: skip
_SUPPORTED_FSDP_OPTIONS = frozenset({
    *("fsdp_auto_wrap_policy", "fsdp_transformer_layer_cls_to_wrap", "fsdp_min_num_params"),
    *("fsdp_sharding_strategy", "fsdp_reshard_after_forward", "fsdp_state_dict_type"),
})  # fmt: skip
# For options that are supported only with some values: those values, in lower case.
_SUPPORTED_VALUES = {
    "mixed_precision": ("no", "bf16", "fp16"),
    "gradient_accumulation_steps": ("1",),
    "gradient_clipping": ("1.0",),
    "dynamo_use_regional_compilation": ("false",),
    "use_deepspeed": ("false",),
    "use_megatron_lm": ("false",),
    "use_parallelism_config": ("false",),
    "fsdp_version": ("2",),
    "fsdp_sharding_strategy": ("full_shard", "shard_grad_op"),
    "fsdp_reshard_after_forward": ("true", "false", "full_shard", "shard_grad_op"),
    "fsdp_state_dict_type": ("full_state_dict", "sharded_state_dict"),
    "fsdp_offload_params": ("false",),
    "fsdp_activation_checkpointing": ("false",),
    "fsdp_forward_prefetch": ("false",),
    "fsdp_cpu_ram_efficient_loading": ("false",),
    "fsdp_use_orig_params": ("true",),
    "fsdp_sync_module_states": ("true", "false"),  # Every process loads the same weights.
}
# These options can also come from a configuration file, and then only the environment shows them.
_ENVIRONMENT_VARIABLES = {
    "mixed_precision": "ACCELERATE_MIXED_PRECISION",
    "use_deepspeed": "ACCELERATE_USE_DEEPSPEED",
    "use_megatron_lm": "ACCELERATE_USE_MEGATRON_LM",
    "use_parallelism_config": "ACCELERATE_USE_PARALLELISM_CONFIG",
    "gradient_accumulation_steps": "ACCELERATE_GRADIENT_ACCUMULATION_STEPS",
    "dynamo_use_regional_compilation": "ACCELERATE_DYNAMO_USE_REGIONAL_COMPILATION",
    "fsdp_sharding_strategy": "FSDP_SHARDING_STRATEGY",
    "fsdp_reshard_after_forward": "FSDP_RESHARD_AFTER_FORWARD",
    "fsdp_state_dict_type": "FSDP_STATE_DICT_TYPE",
    "fsdp_offload_params": "FSDP_OFFLOAD_PARAMS",
    "fsdp_activation_checkpointing": "FSDP_ACTIVATION_CHECKPOINTING",
    "fsdp_forward_prefetch": "FSDP_FORWARD_PREFETCH",
    "fsdp_ignored_modules": "FSDP_IGNORED_MODULES",
}
_HINTS: dict[str, Message] = {
    "gradient_accumulation_steps": t"{Setting('batch_size')} is the effective batch size, and gradients are "
    t"accumulated over micro-batches of at most {Setting('tokens_at_once')} tokens",
    "gradient_clipping": "the gradient norm is always clipped to 1.0",
    "use_deepspeed": "use --use_fsdp to shard a large model",
    "fsdp_activation_checkpointing": t"reduce {Setting('tokens_at_once')} to save activation memory",
}


class LaunchCommand(NamedTuple):
    """The options that the launcher's command line sets, and whether its configuration file sets `mixed_precision`."""

    options: dict[str, object]
    has_configured_precision: bool


@cache
def read_launch_command() -> LaunchCommand | None:
    """Return the command of the nearest ancestor process that is `accelerate launch`, or None if there is none."""
    if "ACCELERATE_MIXED_PRECISION" not in os.environ:  # The launcher always sets it.
        return None
    with suppress(psutil.Error):
        for process in psutil.Process().parents():
            if (arguments := _find_launch_arguments(process.cmdline())) is not None:
                return _parse_launch_arguments(arguments, Path(process.cwd()))
    return None


def _find_launch_arguments(command: list[str]) -> list[str] | None:
    for index, argument in enumerate(command):
        is_subcommand = argument == "launch" and "accelerate" in Path(command[index - 1]).name
        if is_subcommand or argument == "accelerate.commands.launch" or Path(argument).stem == "accelerate-launch":
            return command[index + 1 :]
    return None


def _parse_launch_arguments(arguments: list[str], working_directory: Path) -> LaunchCommand:
    parsed = launch_command_parser().parse_args(arguments)
    config_path = working_directory / (parsed.config_file or default_config_file)
    uses_config = bool(parsed.config_file) or (config_path.is_file() and not parsed.cpu)
    has_precision = uses_config and load_config_from_file(str(config_path)).mixed_precision is not None
    return LaunchCommand({name: getattr(parsed, name) for name in sorted(parsed.nondefault)}, has_precision)


def get_launcher_precision() -> str | None:
    """Return the `--mixed_precision` that the user chose ("no", "bf16" or "fp16"), or None if they chose none."""
    command = read_launch_command()
    if command and "mixed_precision" not in command.options and not command.has_configured_precision:
        return None
    return os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower() or None


def is_fsdp_requested() -> bool:
    return os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"


def check_launcher_options(process_count: int) -> None:
    """Raise UsageError for a launcher option that would have no effect, naming the option."""
    command = read_launch_command()
    options = {
        name: os.environ[variable] for name, variable in _ENVIRONMENT_VARIABLES.items() if variable in os.environ
    }
    options |= {name: str(value) for name, value in (command.options if command else {}).items()}
    for name, value in options.items():
        option = f"accelerate launch --{name}"
        if name.startswith("fsdp_") and not is_fsdp_requested():
            raise UsageError(f"{option} has no effect without --use_fsdp")
        if name in _SUPPORTED_VALUES:
            if value.lower() in _SUPPORTED_VALUES[name]:
                continue
        elif name in _SUPPORTED_OPTIONS | _SUPPORTED_FSDP_OPTIONS:
            continue
        option += "" if value.lower() == "true" else f" {value}"
        expected = f"expected {' or '.join(_SUPPORTED_VALUES[name])}" if name in _SUPPORTED_VALUES else "remove it"
        raise UsageError(t"{option} is not supported: {_HINTS.get(name, expected)}")
    for name in ("num_processes", "num_machines"):
        if int(options.get(name, 1)) > process_count:
            raise UsageError(
                f"accelerate launch --{name} {options[name]} started only {process_count} process; "
                "add --multi_gpu, which starts CPU processes on a machine without a GPU, and remove --cpu"
            )
