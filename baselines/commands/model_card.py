"""The model card of an exported model, in the Hugging Face hub's format."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

lazy from huggingface_hub import ModelCardData

from baselines.model.model import Model
from scorer.display.tables import format_markdown_table
from scorer.metrics.registry import METRICS

type TestResult = tuple[str, int, Mapping[str, float]]
"""A file's name, its number of rows, and the model's metrics on it."""

_CLEANING_BY_LEVEL = {
    "links": "removes hyperlinks",
    "spaces": 'collapses white space, as `" ".join(text.split())` does',
    "all": "removes hyperlinks and special characters, and collapses white space",
}


def format_model_card(model: Model, max_length: int, results: Sequence[TestResult]) -> str:
    """Return README.md for `model`, which reads `max_length` tokens at once. It contains no local path."""
    settings = {name: _hide_directories(name, value) for name, value in model.detector.settings.items()}
    task = "token-classification" if model.track.is_boundary else "text-classification"
    base_model = str(settings["model"]).partition("@")[0]
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag=task,
        base_model=base_model if "/" in base_model else None,
        tags=["machine-generated-text-detection"],
    )
    if model.track.is_boundary:
        usage = 'print(detector("The text to tag.", ignore_labels=[]))'
        outputs = "It tags each token as `human` or `machine`. The boundary is the first word with a machine token."
    else:
        usage = 'print(detector("The text to classify.", truncation=True, top_k=None))'
        outputs = f"Its labels are {json.dumps(model.track.classes, ensure_ascii=False)}."
    setting_rows = [[name, json.dumps(value, ensure_ascii=False)] for name, value in settings.items()]
    sections = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {model.name}, for track {model.track.name}",
        f"A detector of machine-generated text, fine-tuned with `baselines`. {outputs}",
        "```python\nfrom transformers import pipeline",
        f'detector = pipeline("{task}", "PATH_OR_HUB_ID")\n{usage}\n```',
        "## Scores",
        *_iter_score_paragraphs(model, results),
        "## Limits",
        "\n".join(f"- {limit}" for limit in _iter_limits(model, max_length)),
        "## Training",
        _describe_training(model.record),
        format_markdown_table([["Setting", "Value"], *setting_rows]),
    ]
    return "\n\n".join(sections) + "\n"


def _hide_directories(name: str, value: object) -> object:
    if isinstance(value, str) and (name.endswith("file") or os.path.exists(value) or os.path.isabs(value)):
        return os.path.basename(os.path.normpath(value)) if value else value
    return value


def _iter_score_paragraphs(model: Model, results: Sequence[TestResult]) -> Iterator[str]:
    metric = METRICS[model.track.metric]
    history: Any = model.record.get("curves", [])
    values = [entry["validation"] for entry in history if "validation" in entry]
    if values:
        yield (
            f"Validation {metric.title}: {metric.format(metric.find_best(values))}. These rows selected the epoch, "
            "so the value is optimistic."
        )
    if results:
        rows = [
            [file_name, f"{row_count:,}", METRICS[name].title, METRICS[name].format(value)]
            for file_name, row_count, metrics in results
            for name, value in metrics.items()
        ]
        yield format_markdown_table([["File", "Rows", "Metric", "Value"], *rows], "lrlr")
    elif not values:
        yield "No score was measured."


def _iter_limits(model: Model, max_length: int) -> Iterator[str]:
    yield "A score is no proof of authorship. Accuracy falls on other domains, languages and generators."
    if model.track.is_boundary:
        yield f"It reads {max_length:,} tokens at once. For longer texts, `baselines` averages overlapping windows."
        if model.detector.boundary_rule == "cut":
            yield "`baselines` returns the boundary that best fits all the tags (`rule=cut`), which is not exported."
    else:
        yield f"It reads the first {max_length:,} tokens of a text, so pass `truncation=True`."
    steps = (
        ["replaces homoglyphs and removes invisible characters"]
        if not model.track.is_boundary and model.unmasks
        else []
    )
    steps += [step for level, step in _CLEANING_BY_LEVEL.items() if level == model.detector.clean]
    if steps:
        yield (
            f"Text cleaning is not exported. Before it reads a text, `baselines` {', and '.join(steps)}. "
            "For a text that this changes, `pipeline` gives other probabilities."
        )
    if model.track.is_binary:
        yield (
            "Verdicts and their thresholds are not exported. For a very short or out-of-distribution text, "
            "`baselines predict` also shrinks the probabilities towards 0.5."
        )


def _describe_training(record: Mapping[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in record.get("versions", {}).items())
    rows = f"{record['train']['rows']:,} rows" if "train" in record else "an unrecorded number of rows"
    return f"It was trained on {rows}" + (f", with {versions}." if versions else ".")
