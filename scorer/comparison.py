"""Test whether two sets of predictions differ significantly."""

from scorer.checks.inputs import load_aligned_inputs
from scorer.errors import UsageError
from scorer.io.columns import ColumnMapping, ColumnsLike, HumanValues
from scorer.io.records import RowsLike
from scorer.metrics.intervals import SIGNIFICANCE_LEVEL
from scorer.results import Comparison
from scorer.scoring import build_metric_inputs, collect_warnings, select_metric
from scorer.tracks.definitions import Track
from scorer.tracks.discovery import discover_competition_tracks
lazy from scorer.metrics.array_inputs import ArrayMetricInputs
lazy from scorer.metrics.significance import run_paired_test


def compare(
    first: RowsLike,
    second: RowsLike,
    gold: RowsLike,
    subtask: str | Track | None = None,
    seed: int = 0,
    *,
    metric: str | None = None,
    columns: ColumnsLike = None,
    human: HumanValues = None,
) -> Comparison:
    """Test whether two systems differ by more than the choice of texts can explain.

    Args:
        first: One system's predictions, in any form that `score` takes.
        second: The other system's predictions for the same texts.
        gold: The gold labels.
        subtask: The track, such as "b". By default it is inferred from the file names or the gold labels.
        seed: The seed of the resampling. The same seed gives the same result.
        metric: The metric to compare, such as "auroc". By default it is the track's, or AUROC for scores alone.
            "module:function:highest" or "module:function:lowest" imports and runs that function.
        columns: The column that holds each field, such as `{"label": "generated"}`.
        human: The gold label or labels that mean human. Every other gold label then means machine.

    Returns:
        A `Comparison`, with the difference, its 95% interval and the p-value.

    Raises:
        InputError: If an input cannot be read or is not valid, or lacks what the metric needs.

    Example:
        >>> import scorer
        >>> gold = [0, 1] * 10
        >>> round(scorer.compare(gold, [1] * 20, gold).p_value, 3)
        0.002
    """
    if not hasattr(seed, "__index__") or seed < 0:
        raise UsageError(f"`seed` must be a non-negative integer, got {seed!r}")
    mapping, declared = ColumnMapping.from_arguments(columns, human), discover_competition_tracks(subtask)
    inputs = load_aligned_inputs(
        [first, second], gold, subtask, declared=declared, columns=mapping, allow_scores_only=True
    )
    systems = list(map(ArrayMetricInputs.from_inputs, build_metric_inputs(inputs)))
    selected = select_metric(inputs, systems, metric)
    names = [predictions.name for predictions in inputs.predictions]
    values = [selected.compute(system) for system in systems]
    test = run_paired_test(selected, systems[0], systems[1], seed)
    # Biases of opposite signs can differ significantly while neither is nearer to 0.
    has_better = test.p_value < SIGNIFICANCE_LEVEL and (selected.can_rank or values[0] * values[1] >= 0)
    return Comparison(
        track=inputs.track.name,
        metric=selected.name,
        rows=len(inputs.gold.ids),
        files=names,
        values=values,
        difference=values[0] - values[1],
        interval=test.interval,
        p_value=test.p_value,
        better=names[values.index(selected.find_best(values))] if has_better else None,
        seed=seed,
        signature=inputs.signature,
        warnings=collect_warnings(inputs, systems, metric),
    )
