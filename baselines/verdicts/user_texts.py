"""Select the texts that a user may calibrate on: those that are human-written and were not in the training data."""

from collections.abc import Iterable

from baselines.data.loading import TextBatch
from baselines.data.normalization import normalize_confusables, replace_surrogates
from baselines.runtime.distributed import log_info
from scorer.errors import InputError, escape_unprintable, format_value
from scorer.labels import classify_label_name
from scorer.text.normalization import hash_text
from scorer.tracks.definitions import Track

_DIGEST_LENGTH = 8


def compute_text_digests(texts: Iterable[str]) -> str:
    """Return space-separated digests, long enough to recognize these texts and too short to recover them."""
    return " ".join(sorted(set(map(_compute_digest, texts))))


def select_calibration_texts(batch: TextBatch, track: Track, trained_on: str) -> list[str]:
    """Return the usable texts, normalized. Training texts have low scores, so they would lower the threshold."""
    for document_id, reason in batch.errors.items():
        log_info(f"Left out {escape_unprintable(str(document_id))}: {reason}.")
    humans = batch.readable_texts
    if batch.has_labels:
        humans = [text for text, label in zip(batch.texts, batch.labels, strict=True) if _is_human(label, track)]
    training_digests = set(trained_on.split())
    unseen = [text for text in humans if _compute_digest(text) not in training_digests]
    if excluded_count := len(batch.readable_texts) - len(humans):
        log_info(f"Left out {excluded_count:,} of {len(batch.texts):,} rows, which are not labelled as human.")
    if excluded_count := len(humans) - len(unseen):
        log_info(f"Left out {excluded_count:,} of {len(humans):,} human texts, which the model was trained on.")
    return [normalize_confusables(replace_surrogates(text)).text for text in unseen]


def _is_human(label: object, track: Track) -> bool:
    if (index := track.parse_label(label)) is not None:
        return index == 0
    if not (author := classify_label_name(str(label))):
        raise InputError(
            f"the label {format_value(label)} could mean human or machine; pass only the human texts, without labels"
        )
    return author == "human"


def _compute_digest(text: str) -> str:
    return hash_text(text)[:_DIGEST_LENGTH]
