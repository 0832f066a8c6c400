"""The experiment protocols. Each yields trials: a training set with named test sets."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from baselines.core.detector import Row
from baselines.experiments.attacks import ATTACKS, apply_attack, truncate_text
from baselines.experiments.dataset import ALL, ExperimentDataset
from scorer.errors import Parameter, UsageError

_MAX_CHARACTER_COUNTS = (1000, 500, 250, 125)
_NO_ATTACK = "none"
_NORMALIZED_ATTACKS = ("homoglyphs", "zero-width")


@dataclass
class Trial:
    name: str
    train: list[Row]
    tests: dict[str, list[Row]]
    unnormalized_tests: set[str] = field(default_factory=set)
    """The names of the tests for which the model's removal of invisible characters and homoglyphs is disabled."""


def iter_matrix_trials(dataset: ExperimentDataset, fields: Sequence[str], seed: int) -> Iterator[Trial]:
    """Train on each group and on all, and test on each. With two `fields`, a group is a pair of values that occurs."""
    outer = dataset.get_groups(fields[0])
    test_groups, unions = outer, {}
    if len(fields) == 2:
        inner = dataset.get_groups(fields[1])
        pairs = {f"{first} / {second}": outer[first] & inner[second] for first in outer for second in inner}
        test_groups = {name: group for name, group in pairs.items() if not all(map(dataset.is_human, group))}
        unions = {f"{name} / {ALL}": group for name, group in outer.items()}
    test_indices = dataset.sample_test_indices(seed)
    tests = {name: dataset.select_rows(group & test_indices, seed) for name, group in test_groups.items()}
    for name, group in (test_groups | unions | {ALL: dataset.indices}).items():
        yield Trial(name, dataset.select_rows(group - test_indices, seed), tests)


def iter_leave_out_trials(dataset: ExperimentDataset, fields: Sequence[str], seed: int) -> Iterator[Trial]:
    """Test on each group after training on the others. The first trial is a random split, for comparison."""
    groups = dataset.get_groups(fields[0])
    machine_labels = [{dataset.rows[index].label for index in group} - {0} for group in groups.values()]
    if len(dataset.track.classes) > 2 and all(len(labels) == 1 for labels in machine_labels):
        raise UsageError(
            t"each group by {fields[0]} is one class, which a detector cannot predict once it is left out; "
            t"use a binary track, with {Parameter('from_generators', True)}"
        )
    groups_by_unit = defaultdict(set)
    for name, group in groups.items():
        for index in group:
            groups_by_unit[dataset.unit_ids[index]].add(name)

    train_rows, test_rows = dataset.split_rows(seed)
    yield Trial(ALL, train_rows, {ALL: test_rows})
    test_indices = dataset.sample_test_indices(seed)
    for name, group in groups.items():
        # A unit in several groups, such as a human text that all generators share, follows the random split.
        test = {index for index in group if index in test_indices or len(groups_by_unit[dataset.unit_ids[index]]) == 1}
        test_units = {dataset.unit_ids[index] for index in test}
        others = {index for other in groups if other != name for index in groups[other]}
        train = {index for index in others if dataset.unit_ids[index] not in test_units}
        yield Trial(f"all but {name}", dataset.select_rows(train, seed), {name: dataset.select_rows(test, seed)})


def iter_length_trials(dataset: ExperimentDataset, fields: Sequence[str], seed: int) -> Iterator[Trial]:
    """Train and test on the complete texts, and on their prefixes of each length in `_MAX_CHARACTER_COUNTS`."""
    if dataset.track.is_boundary:
        raise UsageError(f"length needs a classification track, but track {dataset.track.name} has boundary labels")
    full_splits = dataset.split_rows(seed)
    for limit in (None, *_MAX_CHARACTER_COUNTS):
        name = str(limit or "full")
        train, test = ([replace(row, text=row.text[:limit]) for row in rows] for rows in full_splits)
        # Truncation turns texts with one prefix into duplicates.
        test_texts = {row.text for row in test}
        yield Trial(name, [row for row in train if row.text not in test_texts], {name: test})


def iter_robustness_trials(dataset: ExperimentDataset, fields: Sequence[str], seed: int) -> Iterator[Trial]:
    """Train on the original texts, and test on the same held-out texts under each attack.

    Human texts are attacked too. Otherwise a detector that labels every unusual text as machine would look robust.
    """
    (train, test), is_boundary = dataset.split_rows(seed), dataset.track.is_boundary
    tests = {_NO_ATTACK: test}
    for name, attack in ATTACKS.items():
        if not (is_boundary and attack is truncate_text):
            tests[name] = [apply_attack(row, attack, seed, is_boundary=is_boundary) for row in test]
    # This ablation measures the effect of normalization, which boundary models do not apply.
    ablations = {} if is_boundary else {f"{name}, not undone": tests[name] for name in _NORMALIZED_ATTACKS}
    yield Trial(ALL, train, tests | ablations, set(ablations))


@dataclass(frozen=True)
class ExperimentProtocol:
    """How an experiment builds its trials and lays out its results."""

    iter_trials: Callable[[ExperimentDataset, Sequence[str], int], Iterator[Trial]]
    field_counts: tuple[int, ...]
    """The allowed numbers of fields to group by."""
    test_axis_title: str
    has_table_per_detector: bool = False
    transposes_tables: bool = False
    """Whether the test sets are table rows, because there are too many for columns."""
    plots_curves: bool = False
    binary_metrics: tuple[str, ...] = ()
    """Metrics that are shown before the ranking metric of a binary track."""


PROTOCOLS = {
    "matrix": ExperimentProtocol(iter_matrix_trials, (1, 2), "test", has_table_per_detector=True),
    "leave-out": ExperimentProtocol(iter_leave_out_trials, (1,), "left out"),
    "length": ExperimentProtocol(iter_length_trials, (0,), "characters", plots_curves=True),
    "robustness": ExperimentProtocol(
        iter_robustness_trials, (0,), "attack", transposes_tables=True, binary_metrics=("recall", "false_positive_rate")
    ),
}
