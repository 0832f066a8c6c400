"""The `Track` type, and the four official tracks."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

from scorer.labels import find_human_label
from scorer.metrics.registry import RANKING_METRICS

MAX_BOUNDARY = 10**9
_DATA_SUFFIXES = (".jsonl", ".jsonl.gz", ".parquet", ".csv", ".csv.gz", ".tsv", ".xlsx", ".json")


@dataclass(frozen=True)
class Track:
    """A task: its labels, its ranking metric and its file names. Saved models store these fields."""

    name: str
    """The value of `subtask` that selects the track."""
    title: str
    """The track's name on pages."""
    classes: tuple[str, ...]
    """The name of each label, from 0. With none, a label is a boundary: an index into `text.split(" ")`."""
    metric: str
    """The name of the metric that ranks the track."""
    higher_is_better: bool
    """Whether the highest value of that metric ranks first."""
    submission_file: str
    """The name of the prediction file in a submission."""
    data_file: str
    """The name of a data file, in which `{split}` stands for `_train`, `_dev` or `_test`."""
    custom_metric: str = ""
    """The organiser's `module:function:direction` that ranks the track, if any. It never runs implicitly: training
    and local scoring use `metric`, which is then a built-in metric of the same input."""

    def __post_init__(self) -> None:
        if self.metric not in RANKING_METRICS:
            raise ValueError(f"unknown metric {self.metric!r}; choose from {', '.join(RANKING_METRICS)}")

    @property
    def ranking_metric(self) -> str:
        """The key in `METRICS` of the metric that ranks a competition's board, custom or built in."""
        return self.custom_metric or self.metric

    @property
    def needs_scores(self) -> bool:
        """Whether the track is ranked by predicted scores, as AUROC is, and not by predicted labels."""
        return RANKING_METRICS[self.metric].needs_scores

    @property
    def is_boundary(self) -> bool:
        return not self.classes

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def subtask_letter(self) -> str:
        """The official subtask that has the same kind of label: "A", "B" or "C"."""
        return "C" if self.is_boundary else "A" if self.is_binary else "B"

    @cached_property
    def human_label(self) -> int | None:
        """The label of human texts, or None if the class names do not identify it. For numeric names it is 0."""
        return 0 if self.classes[:1] == ("0",) else find_human_label(self.classes)

    @property
    def label_hint(self) -> str:
        """A description of the valid labels, for messages."""
        if self.is_boundary:
            return "a whole word index is needed; round a regressor's output"
        hint = "the allowed labels are " + ", ".join(f"{index} ({name})" for index, name in enumerate(self.classes))
        if any(parse_integer(name) not in (None, index) for index, name in enumerate(self.classes)):
            hint += (
                ". A number in a file is always a class's index, never its name; "
                'for files numbered from 1, declare labels = ["0", "1", ...]'
            )
        return hint

    @cached_property
    def _index_by_class_name(self) -> dict[str, int]:
        return {name.casefold(): index for index, name in enumerate(self.classes)}

    def parse_label(self, value: object) -> int | None:
        """Return the label that `value` stands for, or None if it is not one of this track's.

        A number is an index even where it spells a class name, since CSV cannot distinguish 1 from "1".
        """
        number = parse_integer(value)
        if number is None:
            return self._index_by_class_name.get(value.strip().casefold()) if isinstance(value, str) else None
        valid_range = range(-MAX_BOUNDARY, MAX_BOUNDARY) if self.is_boundary else range(len(self.classes))
        return number if number in valid_range else None

    def get_data_file_names(self, split: str) -> list[str]:
        """Return the possible names of `split`'s file. The official test files have no `_test` in their names."""
        name = self.data_file.format(split=f"_{split}")
        return [name, self.data_file.format(split="")] if split == "test" else [name]

    def find_data_file(self, directory: Path, split: str, suffix: str = "") -> Path | None:
        """Return `split`'s file, in any format, from `directory` or one level below, as in the official download."""
        stems = [name.removesuffix(".jsonl") for name in self.get_data_file_names(split)]
        for stem, parent, format_suffix in product(stems, ("", "*/"), _DATA_SUFFIXES):
            if paths := sorted(directory.glob(f"{parent}{stem}{format_suffix}{suffix}")):
                return paths[0]
        return None


_BINARY_CLASSES = ("human", "machine")
_OFFICIAL_TRACKS = [
    Track(
        name="a-mono",
        title="A: human or machine, English",
        classes=_BINARY_CLASSES,
        metric="accuracy",
        higher_is_better=True,
        submission_file="subtask_a_monolingual.jsonl",
        data_file="subtaskA{split}_monolingual.jsonl",
    ),
    Track(
        name="a-multi",
        title="A: human or machine, multilingual",
        classes=_BINARY_CLASSES,
        metric="accuracy",
        higher_is_better=True,
        submission_file="subtask_a_multilingual.jsonl",
        data_file="subtaskA{split}_multilingual.jsonl",
    ),
    Track(
        name="b",
        title="B: which generator",
        classes=("human", "chatGPT", "cohere", "davinci", "bloomz", "dolly"),
        metric="accuracy",
        higher_is_better=True,
        submission_file="subtask_b.jsonl",
        data_file="subtaskB{split}.jsonl",
    ),
    Track(
        name="c",
        title="C: where the machine took over",
        classes=(),
        metric="mae",
        higher_is_better=False,
        submission_file="subtask_c.jsonl",
        data_file="subtaskC{split}.jsonl",
    ),
]
TRACKS = {track.name: track for track in _OFFICIAL_TRACKS}


def parse_integer(value: object) -> int | None:
    """Return 12 for 12, 12.0, "12" and "12.0", and None for a value that is no integer, such as True."""
    if type(value) is int:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(-?[0-9]{1,18})(\.0*)?\s*", value)):
        return int(match[1])
    return None
