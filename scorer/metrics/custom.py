"""A user's function as a metric, named `module:function`, with `:highest` or `:lowest` and `:scores` after it.

Parsing a name runs nothing. Only `CustomMetric.load` imports code, so it must be called only for a name that the user
passed as an argument, or that the organiser approved.
"""

import hashlib
import importlib
import importlib.util
import math
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple, cast

lazy import numpy as np

from scorer.errors import InputError, UsageError, escape_unprintable, format_value
from scorer.metrics.base import Metric, MetricUnit, TaskType
from scorer.metrics.inputs import MetricInputs
from scorer.metrics.intervals import Interval
lazy from scorer.metrics.array_inputs import ArrayMetricInputs, FloatArray

Direction = Literal["highest", "lowest"]
_SPECIFICATION = re.compile(r"(?a)((?:[A-Za-z_]\w*\.)*[A-Za-z_]\w*:([A-Za-z_]\w*))((?::(?:highest|lowest|scores))*)")
_BOOTSTRAP_COUNT = 100
_STUDENT_T = 1.984  # The 97.5th percentile with _BOOTSTRAP_COUNT - 1 degrees of freedom.
_MAX_SWAP_GROUPS = 32
_MAX_CACHED_RESULTS = 10_000


class LocalSource(NamedTuple):
    path: Path
    content: bytes


class UndefinedMetricError(InputError):
    """A custom metric's function raised an exception, or returned no finite number."""


@dataclass(frozen=True, kw_only=True)
class CustomMetric(Metric):
    """`function(y_true, y_pred) -> float` on NumPy arrays, as in scikit-learn. It is None until `load` is called."""

    direction: Direction | None
    takes_scores: bool
    function: Callable[..., Any] | None = field(default=None, compare=False)
    _cache: dict[tuple[object, ...], Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def needs_scores(self) -> bool:
        return self.takes_scores

    @property
    def specification(self) -> str:
        """The text that `parse_custom_metric` turns into this metric."""
        return ":".join(filter(None, [self.name, self.direction, "scores" if self.takes_scores else ""]))

    def read_local_source(self, directory: Path) -> LocalSource | None:
        """Return the module's file in `directory`, or None if there is none or an installed module has its name."""
        module_name = self.name.partition(":")[0]
        path = directory / f"{module_name.replace('.', '/')}.py"
        if not path.is_file():
            return None
        installed = importlib.util.find_spec(module_name.partition(".")[0])
        # `python -m` puts the working directory on the import path.
        locations = [installed.origin or "", *(installed.submodule_search_locations or ())] if installed else []
        is_local = not installed or any(
            Path(name).resolve().parent == directory.resolve() for name in locations if name
        )
        return LocalSource(path, path.read_bytes()) if is_local else None

    def load(self, source: LocalSource | None) -> CustomMetric:
        """Return the usable metric, with the function from `source`, or else from an installed module.

        The source's directory is not added to the import path, so none of its other files runs.
        """
        module_name, _, function_name = self.name.partition(":")
        try:
            if source:
                module = ModuleType(f"custom_metric_{module_name}")
                module.__file__, sys.modules[module.__name__] = str(source.path), module
                exec(compile(source.content, source.path, "exec"), vars(module))
            else:
                module = importlib.import_module(module_name)
            function = getattr(module, function_name)
        except Exception as error:
            raise InputError(f"cannot load the metric {self.name}: {_describe_exception(error)}") from error
        return replace(self, function=function)

    def find_missing_input(self, inputs: MetricInputs) -> str | None:
        if missing := super().find_missing_input(inputs):
            return missing + ("" if self.takes_scores else f"; to pass it the scores, name it {self.name}:scores")
        try:
            self.compute(inputs)
        except UndefinedMetricError as error:
            return f"other input, since {error}"
        return None

    def compute(self, inputs: MetricInputs) -> float:
        return self._call_cached(self._evaluate, *self._get_arrays(inputs))

    def compute_interval(self, inputs: MetricInputs) -> Interval:
        """Return the value plus and minus 1.98 bootstrap standard errors, within the range of the resamples."""
        return self._call_cached(self._compute_bootstrap_interval, *self._get_arrays(inputs))

    def compute_row_differences(self, system: ArrayMetricInputs, reference: ArrayMetricInputs) -> FloatArray:
        """Return the effect of swapping each of some random groups of rows between the systems, and the residual."""
        return self._call_cached(self._compute_swap_effects, *self._get_arrays(system), self._get_arrays(reference)[1])

    def _get_arrays(self, inputs: MetricInputs) -> tuple[Any, Any]:
        arrays = ArrayMetricInputs.from_inputs(inputs)
        return arrays.gold_array, arrays.score_array if self.takes_scores else arrays.label_array

    def _call_cached[T](self, method: Callable[..., T], *arrays: Any) -> T:
        """Memoize `method` by the contents of `arrays`, since a leaderboard is rebuilt after each submission."""
        key = (method.__name__, *(hashlib.sha256(array.tobytes()).digest() for array in arrays))
        if (result := self._cache.get(key)) is None:
            if len(self._cache) >= _MAX_CACHED_RESULTS:
                self._cache.clear()
            result = self._cache[key] = method(*arrays)
        return cast(T, result)

    def _evaluate(self, gold: Any, predictions: Any) -> float:
        assert self.function, f"{self.name} is not loaded"
        try:
            with warnings.catch_warnings(action="ignore"):
                value = float(self.function(gold.copy(), predictions.copy()))
        except Exception as error:
            raise UndefinedMetricError(f"{self.name} raised {_describe_exception(error)}") from error
        if not math.isfinite(value):
            raise UndefinedMetricError(f"{self.name} returned {value}")
        return value

    def _evaluate_or(self, default: float, gold: Any, predictions: Any) -> float:
        try:
            return self._evaluate(gold, predictions)
        except UndefinedMetricError:
            return default

    def _compute_bootstrap_interval(self, gold: Any, predictions: Any) -> Interval:
        rng, value = np.random.default_rng(0), self._evaluate(gold, predictions)
        samples = (rng.integers(len(gold), size=len(gold)) for _ in range(_BOOTSTRAP_COUNT))
        values = np.array([value, *(self._evaluate_or(math.nan, gold[rows], predictions[rows]) for rows in samples)])
        margin = _STUDENT_T * float(np.nanstd(values))
        return max(value - margin, float(np.nanmin(values))), min(value + margin, float(np.nanmax(values)))

    def _compute_swap_effects(self, gold: Any, system: Any, reference: Any) -> FloatArray:
        system_value, reference_value = self._evaluate(gold, system), self._evaluate(gold, reference)
        groups = np.random.default_rng(0).permutation(len(gold)) % _MAX_SWAP_GROUPS
        effects = np.zeros(min(len(gold), _MAX_SWAP_GROUPS) + 1)
        for group in np.unique(groups[system != reference]):
            is_swapped = groups == group
            loss = system_value - self._evaluate_or(system_value, gold, np.where(is_swapped, reference, system))
            gain = self._evaluate_or(reference_value, gold, np.where(is_swapped, system, reference)) - reference_value
            effects[group] = (loss + gain) / 2
        # As a term of its own, the residual of a non-additive function widens the test and cannot pass for evidence.
        effects[-1] = system_value - reference_value - effects.sum()
        return effects


def parse_custom_metric(specification: str, direction: Direction | None = None) -> CustomMetric:
    """Return the metric that `specification` names, without loading it. `direction` applies if it states none."""
    match = _SPECIFICATION.fullmatch(specification)
    options = set(match[3].split(":")) if match else set()
    directions = {name for name in ("highest", "lowest") if name in options or name == direction}
    if not match or len(directions) > 1:
        raise UsageError(
            f"{format_value(specification)} is not a custom metric: write module:function, then :highest or :lowest "
            "for its best value, and :scores if it takes scores in place of labels"
        )
    return CustomMetric(
        match[1],
        match[2],
        TaskType.BINARY if "scores" in options else TaskType.CLASSES | TaskType.BOUNDARY,
        unit=MetricUnit.NONE,
        higher_is_better="lowest" not in directions,
        direction=cast(Direction | None, next(iter(directions), None)),
        takes_scores="scores" in options,
    )


def _describe_exception(error: Exception) -> str:
    return escape_unprintable(f"{type(error).__name__}: {error}")[:300]
