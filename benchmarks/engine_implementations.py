"""One implementation's timings for engine_speed.py, which runs each in a process of its own.

python benchmarks/engine_implementations.py peer|ours DIRECTORY
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
import transformers
from torch.optim.optimizer import register_optimizer_step_post_hook

ON_GPU = torch.cuda.is_available()
BATCH_SIZE = 16 if ON_GPU else 4
# Where nothing is learned, the peer may also use a batch that suits a GPU better.
LARGE_BATCH_SIZES = {"prediction": 128, "token statistics": 64}
MAX_LENGTH = 512
DEVICE = "cuda" if ON_GPU else "cpu"
BF16 = ON_GPU and torch.cuda.is_bf16_supported(including_emulation=False)
LOADER_WORKERS = 4 if ON_GPU else 0


@dataclass
class JobTiming:
    """Two passes over the same texts. The first also pays for loading, and for planning kernels."""

    job: str
    implementation: str
    first_seconds: float
    second_seconds: float
    peak_bytes: int


def get_synchronized_time() -> float:
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def pop_peak_memory() -> int:
    if not ON_GPU:
        return 0
    peak = torch.cuda.max_memory_allocated()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return peak


def time_twice(job: str, implementation: str, run_job: Callable[[], object]) -> JobTiming:
    start_time = get_synchronized_time()
    run_job()
    middle_time = get_synchronized_time()
    run_job()
    return JobTiming(
        job, implementation, middle_time - start_time, get_synchronized_time() - middle_time, pop_peak_memory()
    )


def time_both_batch_sizes(job: str, run_job: Callable[[int], object]) -> Iterator[JobTiming]:
    for size in [BATCH_SIZE, LARGE_BATCH_SIZES[job]] if ON_GPU else [BATCH_SIZE]:
        yield time_twice(job, f"peer, batch {size}", partial(run_job, size))


def time_two_epochs(implementation: str, train: Callable[[], object], texts: int) -> JobTiming:
    steps_per_epoch = texts // BATCH_SIZE
    epoch_times = [get_synchronized_time()]
    step_count = 0

    def count_step(*_: object) -> None:
        nonlocal step_count
        step_count += 1
        if step_count % steps_per_epoch == 0:
            epoch_times.append(get_synchronized_time())

    with register_optimizer_step_post_hook(count_step):
        train()
    start_time, middle_time, end_time = epoch_times
    return JobTiming("training", implementation, middle_time - start_time, end_time - middle_time, pop_peak_memory())


def time_peer(directory: Path, texts: dict[str, list[str]]) -> Iterator[JobTiming]:
    """Time a tuned Trainer, with bf16, length grouping, a fused optimiser and loader workers."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory / "encoder")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(directory / "encoder")

    def build_dataset(split_texts: list[str]) -> list[dict[str, object]]:
        encoded = tokenizer(split_texts, truncation=True, max_length=MAX_LENGTH).input_ids
        return [{"input_ids": ids, "labels": index % 2} for index, ids in enumerate(encoded)]

    def build_trainer(batch_size: int, rows: list[dict[str, object]] | None = None) -> transformers.Trainer:
        arguments = transformers.TrainingArguments(
            output_dir=str(directory / "trainer"),
            num_train_epochs=2,
            per_device_train_batch_size=batch_size,
            per_device_eval_batch_size=batch_size,
            bf16=BF16,
            optim="adamw_torch_fused",
            train_sampling_strategy="group_by_length" if rows else "sequential",
            dataloader_num_workers=LOADER_WORKERS,
            dataloader_persistent_workers=bool(rows and LOADER_WORKERS),
            dataloader_pin_memory=ON_GPU,
            logging_nan_inf_filter=False,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        # Few lengths, so that the GPU plans its attention kernels for few shapes.
        collator = transformers.DataCollatorWithPadding(tokenizer, pad_to_multiple_of=64 if ON_GPU else None)
        return transformers.Trainer(model, arguments, data_collator=collator, train_dataset=rows)

    def predict(batch_size: int) -> None:
        longest_first = sorted(build_dataset(texts["prediction"]), key=lambda row: -len(row["input_ids"]))
        build_trainer(batch_size).predict(longest_first)

    training = texts["training"]
    yield time_two_epochs(
        f"peer, batch {BATCH_SIZE}", lambda: build_trainer(BATCH_SIZE, build_dataset(training)).train(), len(training)
    )
    yield from time_both_batch_sizes("prediction", predict)
    model.cpu()
    pop_peak_memory()

    reader = ReferenceStatistics(directory / "language_model")
    yield from time_both_batch_sizes("token statistics", partial(reader.compute_statistics, texts["token statistics"]))


class ReferenceStatistics:
    """Token statistics in a plain batched loop, over texts that are sorted by length."""

    def __init__(self, directory: Path) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        dtype = torch.bfloat16 if BF16 else torch.float32
        self.model = transformers.AutoModelForCausalLM.from_pretrained(directory, dtype=dtype).to(DEVICE)

    @torch.inference_mode()
    def compute_statistics(self, texts: list[str], batch_size: int) -> list[torch.Tensor]:
        encoded = self.tokenizer(texts, truncation=True, max_length=MAX_LENGTH).input_ids
        encoded.sort(key=len, reverse=True)
        results = []
        for start in range(0, len(encoded), batch_size):
            batch = {"input_ids": encoded[start : start + batch_size]}
            padded = self.tokenizer.pad(batch, pad_to_multiple_of=64 if ON_GPU else None, return_tensors="pt")
            ids = padded.input_ids.to(DEVICE)
            log_probabilities = self.model(ids, use_cache=False).logits[:, :-1].log_softmax(2, dtype=torch.float32)
            observed = log_probabilities.gather(2, ids[:, 1:, None])
            weighted = log_probabilities.exp() * log_probabilities
            columns = [
                observed[..., 0],
                log_probabilities.amax(2),
                (log_probabilities > observed).sum(2),
                weighted.sum(2),
                (weighted * log_probabilities).sum(2),
            ]
            results.append(torch.stack(columns, dim=2).cpu())
        return results


def time_ours(directory: Path, texts: dict[str, list[str]]) -> Iterator[JobTiming]:
    """Time this toolkit."""
    from baselines import Row
    from baselines.features.token_statistics import extract_token_statistics
    from baselines.model.presets import build_detector
    from scorer.tracks.definitions import TRACKS

    settings = {"model": str(directory / "encoder"), "epochs": 2, "validation": 0, "batch_size": BATCH_SIZE}
    settings["max_length"] = MAX_LENGTH
    detector = build_detector("roberta", TRACKS["a-mono"], settings)
    rows = [Row(text, index % 2) for index, text in enumerate(texts["training"])]
    yield time_two_epochs("ours", partial(detector.fit, rows, ()), len(rows))
    yield time_twice("prediction", "ours", partial(detector.predict, texts["prediction"]))
    detector.network.cpu()
    pop_peak_memory()

    def compute_with_empty_cache() -> None:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["BASELINES_CACHE"] = cache
            extract_token_statistics(texts["token statistics"], str(directory / "language_model"), MAX_LENGTH)

    yield time_twice("token statistics", "ours", compute_with_empty_cache)


if __name__ == "__main__":
    name, directory = sys.argv[1], Path(sys.argv[2])
    implementation = {"peer": time_peer, "ours": time_ours}[name]
    with (directory / "timings.jsonl").open("w", buffering=1) as report:
        for timing in implementation(directory, json.loads((directory / "texts.json").read_text())):
            print(json.dumps(asdict(timing)), file=report)
