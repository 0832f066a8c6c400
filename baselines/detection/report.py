"""Render the predictions of `detect` as one self-contained HTML page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from baselines.detection.documents import DocumentPrediction, PassagePrediction
from scorer.analysis.text_length import count_reading_words
from scorer.checks.overwrite import format_marker
from scorer.display.templating import render_page

OUTPUT_KIND = "detection report"
_TEMPLATE = Path(__file__).with_name("templates") / "detection.html"
_VERDICT_ORDER = ("machine", "unsure", "human")


@dataclass(frozen=True)
class ReportDocument:
    text: str
    prediction: DocumentPrediction

    @property
    def word_count(self) -> int:
        return count_reading_words(self.text)

    @property
    def flagged_count(self) -> int:
        return sum(passage["verdict"] == "machine" for passage in self.prediction["passages"])

    def iter_passages(self) -> Iterator[tuple[str, str, PassagePrediction]]:
        """Yield the white space before each passage, its text and its prediction."""
        passages = self.prediction["passages"]
        offset = passages[0]["start"] if passages else 0
        for passage in passages:
            yield self.text[offset : passage["start"]], self.text[passage["start"] : passage["end"]], passage
            offset = passage["end"]


def render_report(documents: Sequence[ReportDocument], model_name: str) -> str:
    """Return a page with a sortable list of `documents`, and each text with its passages shaded by score."""
    return render_page(
        _TEMPLATE,
        marker=format_marker(OUTPUT_KIND),
        documents=documents,
        model_name=model_name,
        verdicts=_VERDICT_ORDER,
        verdict_counts=Counter(document.prediction["verdict"] for document in documents),
        format_score=_format_score,
    )


def _format_score(score: float) -> str:
    """Rounding to 0.00 or 1.00 would claim certainty."""
    return f"{min(max(score, 0.01), 0.99):.2f}"
