"""`baselines export`, checked with transformers' own `pipeline`."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import baselines as api
from tests.support import SAMPLE, baselines, read_jsonl, run_expecting_error

B_DEV, C_DEV = SAMPLE / "subtaskB_dev.jsonl", SAMPLE / "subtaskC_dev.jsonl"
SETTINGS = {"epochs": 1, "max_length": 24, "precision": "fp32", "learning_rate": 0.02, "batch_size": 8}
TEXTS = ["Overall, yes.", "a </s> b <pad> [SEP]", "the old oven failed twice " * 40]


def load_pipeline(task):
    return pytest.importorskip("transformers").pipeline(task, "exported", device="cpu")


@pytest.mark.parametrize(
    ("architecture", "settings", "classes"),
    [("roberta", {}, range(6)), ("distilbert", {"lora_rank": 2}, (0, 2, 4)), ("llama", {"lora_rank": 2}, range(6))],
)
def test_a_classifier_has_the_same_probabilities_in_a_pipeline(architecture, settings, classes, get_tiny_model):
    rows = [row for row in read_jsonl(B_DEV) if row["label"] in classes]
    settings = SETTINGS | settings | {"model": get_tiny_model(architecture)}
    model = api.train("roberta", "b", rows, out="model", settings=settings)
    baselines("export", "model", "--out", "exported")
    results = load_pipeline("text-classification")(TEXTS, truncation=True, top_k=None)
    actual = [[{item["label"]: item["score"] for item in row}[name] for name in model.track.classes] for row in results]
    assert np.array(actual) == pytest.approx(np.array(model.scores(TEXTS)), abs=1e-5)
    assert b"lora" not in Path("exported/model.safetensors").read_bytes()
    assert len({path.stat().st_mode for path in Path("exported").iterdir()}) == 1


def test_a_tagger_has_the_same_token_probabilities_in_a_pipeline(get_tiny_model):
    settings = SETTINGS | {"model": get_tiny_model("roberta")}
    model = api.train("roberta-tagger", "c", read_jsonl(C_DEV)[:8], out="model", settings=settings)
    baselines("export", "model", "--out", "exported")
    tags = load_pipeline("token-classification")(TEXTS[0], ignore_labels=[])
    actual = [tag["score"] if tag["entity"] == "machine" else 1 - tag["score"] for tag in tags]
    assert actual == pytest.approx(expit(model.detector.tag_texts(TEXTS[:1])[0].outputs[:, 0]), abs=1e-5)


def test_the_card_has_the_settings_scores_and_cleaning_but_no_local_path(get_tiny_model):
    backbone = get_tiny_model("roberta")
    settings = SETTINGS | {"model": backbone, "epochs": 2, "clean": "spaces"}
    model = api.train("roberta", "b", B_DEV, B_DEV, out="model", settings=settings)
    accuracy = f"{model.evaluate([api.Row(row['text'], row['label']) for row in read_jsonl(B_DEV)]):.2%}"
    for _ in range(2):  # An earlier export is replaced without --force.
        baselines("export", "model", "--out", "exported", "--test", B_DEV)
    card = pytest.importorskip("huggingface_hub").ModelCard.load("exported/README.md")
    assert card.data.pipeline_tag == "text-classification" and str(Path(backbone).parent) not in card.content
    assert f"Validation accuracy: {accuracy}" in card.text and f"| 48 | accuracy | {accuracy} |" in card.text
    assert "| 0.02 |" in card.text and "first 24 tokens" in card.text and "collapses white space" in card.text
    assert "also an input" in run_expecting_error(baselines, "export", "model", "--out", "model", "--force")


@pytest.mark.parametrize(
    ("architecture", "head", "reason"),
    [("roberta", "crf", "only a linear head"), ("longformer", "linear", "banded"), ("modernbert", "linear", "further")],
)
def test_a_tagger_without_an_equivalent_is_rejected(architecture, head, reason, get_tiny_model):
    settings = SETTINGS | {"model": get_tiny_model(architecture), "head": head}
    api.train("longformer", "c", read_jsonl(C_DEV)[:2], out="model", settings=settings)
    assert reason in run_expecting_error(baselines, "export", "model", "--out", "exported")
    assert not Path("exported").exists()


def test_a_model_that_is_not_a_transformer_is_rejected():
    api.train("ngram", "b", B_DEV, out="model")
    assert "not a fine-tuned transformer" in run_expecting_error(baselines, "export", "model", "--out", "exported")
