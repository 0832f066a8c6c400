"""Helpers that work in one process or under `accelerate launch`. In one process, they do not import torch."""

import atexit
import os
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from itertools import batched
from typing import NoReturn

from tqdm import tqdm
lazy import torch
lazy from accelerate import PartialState
lazy from accelerate.utils import gather_object
lazy from joblib import Parallel, delayed

from baselines.runtime.launcher import check_launcher_options, is_fsdp_requested

_COLLECTIVE_TIMEOUT = timedelta(hours=12)  # A process may wait this long for another to finish its shard of the texts.
_TEXTS_PER_CHUNK = 200
_MIN_PARALLEL_CHARACTERS = 3_000_000
_is_in_shard: ContextVar[bool] = ContextVar("is_in_shard", default=False)


def get_process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def get_process_index() -> int:
    """Return this process's global rank, from 0."""
    return int(os.environ.get("RANK", 0)) if get_process_count() > 1 else 0


def is_main_process() -> bool:
    return get_process_index() == 0


@cache
def get_distributed_state() -> PartialState:
    """Return accelerate's state, which holds the device. The first call joins the process group.

    Raises UsageError if the launcher was given an unsupported option.
    """
    check_launcher_options(get_process_count())
    if is_fsdp_requested():
        # With the launcher's default, transformers would load weights only in the first process of each machine.
        os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "false"
    use_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1")
    state = PartialState(cpu=use_cpu or not torch.accelerator.is_available(), timeout=_COLLECTIVE_TIMEOUT)
    if state.backend:
        atexit.register(state.destroy_process_group)
    return state


def log_info(message: str) -> None:
    """Write `message` to standard error, from the main process only."""
    if is_main_process():
        tqdm.write(message, file=sys.stderr)


def create_progress_bar(title: str, total: int | None, unit: str = "text") -> tqdm[NoReturn]:
    """Return a bar that appears after two seconds, and updates rarely in a log file. An empty `title` disables it."""
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        delay=2,
        leave=None,  # A nested bar is cleared when it ends.
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        disable=not (title and is_main_process()),
    )


def gather_values[Item](value: Item) -> list[Item]:
    """Return every process's `value`, in rank order. All processes must call it."""
    if get_process_count() == 1:
        return [value]
    get_distributed_state()
    return list(gather_object([value]))


def is_true_on_all_processes(condition: bool) -> bool:
    return all(gather_values(condition))


def map_sharded[Item, Result](
    function: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]
) -> list[Result]:
    """Apply `function` to every n-th item in each of n processes, and return all results in order, in each process."""
    process_count = get_process_count()
    if process_count == 1 or _is_in_shard.get():
        return list(function(items))
    token = _is_in_shard.set(True)
    try:
        shard = items[get_process_index() :: process_count]
        shard_results = gather_values(list(function(shard)) if shard else [])
    finally:
        _is_in_shard.reset(token)
    return [shard_results[index % process_count][index // process_count] for index in range(len(items))]


def map_text_chunks[Result](function: Callable[[Sequence[str]], Result], texts: Sequence[str]) -> list[Result]:
    """Return the results of `function` for consecutive chunks of `texts`, using all cores if the input is large."""
    use_workers = sum(map(len, texts)) >= _MIN_PARALLEL_CHARACTERS and get_process_count() == 1
    jobs = (delayed(function)(list(chunk)) for chunk in batched(texts, _TEXTS_PER_CHUNK, strict=False))
    return list(Parallel(n_jobs=-1 if use_workers else 1)(jobs))
