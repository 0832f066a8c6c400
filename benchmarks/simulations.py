"""How often our intervals hold the true value, and how often our tests tell systems apart.

    python benchmarks/simulations.py [DIRECTORY]

DIRECTORY holds the dev sets of B and C in `official/`, and real submissions in `entries/TEAM/RUN/`, whose rows are
then resampled too. It takes some minutes.
The tests run the same simulations, with fewer trials.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from scorer.checks.inputs import load_aligned_inputs
from scorer.display.terminal import format_table
from scorer.metrics.array_inputs import ArrayMetricInputs
from scorer.metrics.confidence_set import compare_with_best
from scorer.metrics.intervals import SIGNIFICANCE_LEVEL
from scorer.metrics.registry import METRICS

# Draws one test set of so many rows, and each of so many systems' predictions for it.
Simulator = Callable[[np.random.Generator, int, int], list[ArrayMetricInputs]]
POPULATION_SIZE = 200_000
SIZES = (50, 150, 500, 2000)
TEAM_COUNTS = (2, 30, 126)
REAL_SUBMISSIONS = [
    ("mae", "subtask_c.jsonl", "subtaskC_dev.jsonl"),
    ("macro_f1", "subtask_b.jsonl", "subtaskB_dev.jsonl"),
]


def simulate_classes(rng, rows, systems, class_fractions=(0.5, 0.5), accuracy=0.85):
    """Some texts are harder than others, for every system alike. `accuracy` may be given for each system."""
    count = len(class_fractions)
    gold = rng.choice(count, rows, p=class_fractions)
    error_rate = 2 * rng.random(rows) * (1 - np.reshape(accuracy, (-1, 1)))
    wrong = (gold + rng.integers(1, count, (systems, rows))) % count
    labels = np.where(rng.random((systems, rows)) < error_rate, wrong, gold)
    return [ArrayMetricInputs(gold, system_values, class_count=count) for system_values in labels]


def simulate_boundaries(rng, rows, systems):
    """Most errors are a few words, and a few are hundreds."""
    gold = rng.integers(0, 300, rows)
    errors = rng.lognormal(rng.normal(1, 0.9, rows), 1.2, (systems, rows)).clip(max=1000).round()
    return [ArrayMetricInputs(gold, gold + system_values, class_count=0) for system_values in errors]


def simulate_rare_outliers(rng, rows, systems):
    """Errors are a word or two, except that 1% of predictions are at the end of a text of up to 900 words."""
    gold = rng.integers(0, 300, rows)
    text_lengths = gold + rng.integers(100, 600, rows)
    labels = np.where(rng.random((systems, rows)) < 0.01, text_lengths, gold + rng.integers(-2, 3, (systems, rows)))
    return [ArrayMetricInputs(gold, system_values, class_count=0) for system_values in labels]


def simulate_probabilities(rng, rows, systems):
    """Probabilities are rounded to tenths, so that some are exactly 0.5."""
    return [
        ArrayMetricInputs(inputs.gold, scores=(1 / (1 + np.exp(2 - 2 * inputs.score_array))).round(1), class_count=2)
        for inputs in simulate_scores(rng, rows, systems)
    ]


def simulate_scores(rng, rows, systems, machines=0.5, separation=2.0):
    gold = (np.arange(rows) < machines * rows).astype(int)
    noise = (rng.normal(size=rows) + rng.normal(size=(systems, rows))) / 2**0.5
    return [ArrayMetricInputs(gold, scores=separation * gold + system_values, class_count=2) for system_values in noise]


simulate_rare_machines = partial(simulate_classes, class_fractions=(0.98, 0.02), accuracy=0.98)
simulate_rare_class = partial(simulate_classes, class_fractions=(0.6, 0.3, 0.08, 0.02))
simulate_six_classes = partial(simulate_classes, class_fractions=[1 / 6] * 6, accuracy=0.75)
INTERVAL_CASES = [
    ("accuracy", "two classes", simulate_classes),
    ("macro_f1", "two classes, one of 2%", simulate_rare_machines),
    ("macro_f1", "four classes, one of 2%", simulate_rare_class),
    ("macro_f1", "six equal classes", simulate_six_classes),
    ("mae", "long-tailed errors", simulate_boundaries),
    ("mae", "1% huge errors", simulate_rare_outliers),
    ("median_error", "long-tailed errors", simulate_boundaries),
    ("bias", "1% huge errors", simulate_rare_outliers),
    ("f1", "two classes", simulate_classes),
    ("precision", "two classes", simulate_classes),
    ("macro_recall", "four classes, one of 2%", simulate_rare_class),
    ("brier", "two classes", simulate_probabilities),
    ("c_at_1", "two classes", simulate_probabilities),
    ("f05u", "two classes", simulate_probabilities),
    ("auroc", "two classes", simulate_scores),
    ("auroc", "two classes, one of 10%", partial(simulate_scores, machines=0.1)),
    ("auroc", "AUROC of 99%", partial(simulate_scores, separation=3.5)),
    ("tpr_at_1_fpr", "two classes", simulate_scores),
    ("tpr_at_5_fpr", "two classes", simulate_scores),
]
METRIC_SIMULATORS = {
    "accuracy": simulate_classes,
    "macro_f1": simulate_rare_class,
    "mae": simulate_boundaries,
    "auroc": simulate_scores,
    "tpr_at_1_fpr": simulate_scores,
    "tpr_at_5_fpr": simulate_scores,
    "median_error": simulate_boundaries,
    "brier": simulate_probabilities,
    "f05u": simulate_probabilities,
}


def estimate_coverage(name: str, population: ArrayMetricInputs, rows: int, trials: int) -> float:
    """Return the fraction of samples whose interval contains the population's value."""
    metric, rng = METRICS[name], np.random.default_rng(0)
    true_value = metric.compute(population)
    samples = (population.select_rows(rng.integers(len(population), size=rows)) for _ in range(trials))
    intervals = [metric.compute_interval(sample) for sample in samples if metric.can_compute(sample)]
    return float(np.mean([low <= true_value <= high for low, high in intervals]))


def simulate_population(simulate: Simulator) -> ArrayMetricInputs:
    return simulate(np.random.default_rng(1), POPULATION_SIZE, 1)[0]


def simulate_rejections(name: str, simulate: Simulator, rows: int, systems: int, trials: int) -> np.ndarray:
    """Return, for each simulated leaderboard, whether each system is significantly worse than the best."""
    rng = np.random.default_rng(0)
    boards = (simulate(rng, rows, systems) for _ in range(trials))
    return (
        np.array([compare_with_best(METRICS[name], board, seed) for seed, board in enumerate(boards)])
        < SIGNIFICANCE_LEVEL
    )


def load_real_submissions(directory: Path, file: str, gold: str) -> list[ArrayMetricInputs]:
    inputs = load_aligned_inputs(sorted(directory.glob(f"entries/*/*/{file}")), directory / "official" / gold)
    labels, count = inputs.gold.table["label"], len(inputs.track.classes)
    return [ArrayMetricInputs(labels, submission.labels, class_count=count) for submission in inputs.predictions]


def build_coverage_table(directories: list[Path]) -> str:
    rows = [["coverage", "", *(f"{size} rows" for size in SIZES)]]
    for name, title, simulate in INTERVAL_CASES:
        population = simulate_population(simulate)
        rows.append([name, title, *(f"{estimate_coverage(name, population, size, 2000):.1%}" for size in SIZES)])
    for directory, (name, file, gold) in product(directories, REAL_SUBMISSIONS):
        submissions = load_real_submissions(directory, file, gold)
        lowest = [min(estimate_coverage(name, submission, size, 2000) for submission in submissions) for size in SIZES]
        rows.append([name, f"lowest of {len(submissions)} real submissions", *(f"{rate:.1%}" for rate in lowest)])
    return format_table(rows, "ll")


def build_error_rate_table() -> str:
    rows = [["equal teams, 500 rows: boards that call one worse", *(f"{count} teams" for count in TEAM_COUNTS)]]
    for name, simulate in METRIC_SIMULATORS.items():
        rates = [simulate_rejections(name, simulate, 500, count, 300).any(axis=1).mean() for count in TEAM_COUNTS]
        rows.append([name, *(f"{rate:.1%}" for rate in rates)])
    return format_table(rows)


def build_power_table() -> str:
    rows = [["one team at 90%, the rest at 85%, 1,000 rows", "the rest called worse", "the best called worse"]]
    for count in TEAM_COUNTS:
        simulate = partial(simulate_classes, accuracy=[0.9] + [0.85] * (count - 1))
        boards = simulate_rejections("accuracy", simulate, 1000, count, 200)
        rows.append([f"{count} teams", f"{boards[:, 1:].mean():.1%}", f"{boards[:, 0].mean():.1%}"])
    return format_table(rows)


if __name__ == "__main__":
    print(build_coverage_table([Path(directory) for directory in sys.argv[1:]]), end="\n\n", flush=True)
    print(build_error_rate_table(), end="\n\n", flush=True)
    print(build_power_table())
