"""The engine beside a strong peer, in training, prediction and token statistics. It needs no hub.

python benchmarks/engine_speed.py [--tiny]

The models are RoBERTa-base and GPT-2 with random weights, and the texts are synthetic. Sizes suit the device.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from engine_implementations import BF16, DEVICE, MAX_LENGTH, ON_GPU, JobTiming, get_synchronized_time
from timing import generate_texts

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
TEXTS_ON_GPU = {"training": 3200, "prediction": 10_000, "token statistics": 4000}
TEXTS_ON_CPU = {"training": 8, "prediction": 8, "token statistics": 8}
# The logarithms of the lengths, in tokens, of subtask A's training texts have this mean and deviation.
# A CPU gets too few texts for the peer to group them, so there all have one length and nobody pads.
LOG_LENGTH = (5.84, 0.66 if ON_GPU else 0)
MAX_TEXT_WORDS = 3000
PEAK_REPEATS = 30
TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def sample_texts(count: int) -> list[str]:
    rng = random.Random(0)
    words = " ".join(generate_texts(1000, 1000)).split(" ")
    texts = []
    for _ in range(count):
        length = min(round(rng.lognormvariate(*LOG_LENGTH)), MAX_TEXT_WORDS)
        start = rng.randrange(len(words) - length)
        texts.append(" ".join(words[start : start + length]))
    return texts


def write_inputs(directory: Path, tiny: bool) -> dict[str, tuple[int, float]]:
    """Write the models and the texts. Returns each job's number of texts, and the arithmetic that they need."""
    counts = TEXTS_ON_GPU if ON_GPU else TEXTS_ON_CPU
    pool = sample_texts(max(*counts.values(), 2000))
    texts = {job: pool[:count] for job, count in counts.items()}
    (directory / "texts.json").write_text(json.dumps(texts))

    tokenizer = transformers.RobertaTokenizer().train_new_from_iterator([pool[:2000]], 50_000, show_progress=False)
    common_config = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "bos", "eos")}
    common_config |= TINY if tiny else {}
    encoder = transformers.RobertaConfig(max_position_embeddings=MAX_LENGTH + 2, type_vocab_size=1, **common_config)
    language_model = transformers.GPT2Config(**common_config)
    transformers.AutoModel.from_config(encoder).save_pretrained(directory / "encoder")
    transformers.AutoModelForCausalLM.from_config(language_model).save_pretrained(directory / "language_model")
    for name in ("encoder", "language_model"):
        tokenizer.save_pretrained(directory / name)

    lengths = [len(ids) for ids in tokenizer(pool, truncation=True, max_length=MAX_LENGTH).input_ids]
    print(f"A text has {sum(lengths) / len(lengths):.0f} tokens on average, once cut to {MAX_LENGTH}.")
    flops = {
        "training": 3 * count_forward_flops(encoder, lengths[: counts["training"]], outputs=0),
        "prediction": count_forward_flops(encoder, lengths[: counts["prediction"]], outputs=0),
        "token statistics": count_forward_flops(
            language_model, lengths[: counts["token statistics"]], language_model.vocab_size
        ),
    }
    return {job: (counts[job], flops[job]) for job in counts}


def count_forward_flops(config: transformers.PreTrainedConfig, lengths: list[int], outputs: int) -> float:
    """Floating-point operations in the matrix products of one forward pass, padding left out."""
    width, layers = config.hidden_size, config.num_hidden_layers
    weights = 12 * layers * width**2 + outputs * width
    return sum(2 * weights * length + 4 * layers * width * length**2 for length in lengths)


def measure_peak_flops() -> float:
    """Floating-point operations a second in the fastest of many large products, since a pause only slows one."""
    size = 8192 if ON_GPU else 2048
    matrix = torch.randn(size, size, device=DEVICE, dtype=torch.bfloat16 if BF16 else torch.float32)
    product = torch.empty_like(matrix)
    seconds = []
    for _ in range(PEAK_REPEATS):
        start_time = get_synchronized_time()
        torch.matmul(matrix, matrix.T, out=product)
        seconds.append(get_synchronized_time() - start_time)
    return 2 * size**3 / min(seconds)


def run_implementation(implementation: str, directory: Path) -> list[JobTiming]:
    """In a new process, so that the first pass pays for all of its loading and planning."""
    path = os.pathsep.join([str(BENCHMARK_DIRECTORY.parent), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, BENCHMARK_DIRECTORY / "engine_implementations.py", implementation, directory]
    result = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    if result.returncode:
        print(f"{implementation} failed:\n{result.stderr[-3000:]}")
    lines = (directory / "timings.jsonl").read_text().splitlines()
    print(*lines, sep="\n", file=sys.stderr)
    return [JobTiming(**json.loads(line)) for line in lines]


def print_table(timings: list[JobTiming], jobs: dict[str, tuple[int, float]], peak: float) -> None:
    print("| Job | Implementation | Texts a second | Against the peer | First pass | Peak memory | Of peak FLOP/s |")
    print("|---|---|---|---|---|---|---|")
    for job, (texts, flops) in jobs.items():
        rows = [timing for timing in timings if timing.job == job]
        for row in rows:
            cells = [
                f"{job}, {texts:,} texts",
                row.implementation,
                f"{texts / row.second_seconds:,.1f}",
                f"{rows[0].second_seconds / row.second_seconds:.2f}x",
                f"{row.first_seconds:.1f} s",
                f"{row.peak_bytes / 1e9:.1f} GB" if ON_GPU else "",
                f"{flops / row.second_seconds / peak:.0%}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


def compare_implementations(tiny: bool = False) -> bool:
    """Print the table. Returns whether our implementation finished every job."""
    peak = measure_peak_flops()
    hardware = torch.cuda.get_device_name() if ON_GPU else f"{torch.get_num_threads()} CPU threads"
    print(f"{hardware}, peak {peak / 1e12:.2f} TFLOP/s; torch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        jobs = write_inputs(directory, tiny)
        timings = run_implementation("peer", directory)
        ours = run_implementation("ours", directory)
    print_table(timings + ours, jobs, peak)
    return len(ours) == len(jobs)


def parse_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--tiny", action="store_true", help="use tiny models, to check the benchmark itself")
    return parser.parse_args()


if __name__ == "__main__":
    options = parse_options(__doc__)
    sys.exit(not compare_implementations(options.tiny))
