"""A transformers model that is already fine-tuned, compared with what transformers itself makes of it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import baselines as api
from scorer import InputError
from scorer.tracks.definitions import TRACKS
from tests.support import SAMPLE, baselines, read_jsonl, run_as_json, run_expecting_error, write_jsonl

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TEXTS = ["Overall, the old oven failed twice.", "lol", "The iron pan needs more care, my friend said to me."]


@pytest.fixture
def save_model(get_tiny_model):
    """Saves a tiny model with these outputs in the directory `pretrained`, and returns a text-to-logits function."""

    def save(names, architecture="roberta", tagger=False):
        head = "AutoModelForTokenClassification" if tagger else "AutoModelForSequenceClassification"
        torch.manual_seed(0)
        network = getattr(transformers, head).from_pretrained(
            get_tiny_model(architecture), id2label=dict(enumerate(names))
        )
        with torch.no_grad():
            for weights in network.parameters():
                weights.normal_(std=0.4)  # So that texts get clearly different answers.
        tokenizer = transformers.AutoTokenizer.from_pretrained(get_tiny_model(architecture))
        shutil.rmtree("pretrained", ignore_errors=True)
        network.eval().save_pretrained("pretrained")
        tokenizer.save_pretrained("pretrained")
        return lambda text: network(tokenizer(text, return_tensors="pt").input_ids).logits[0].detach()

    return save


def compute_scores(*arguments, **options):
    model = api.load("pretrained", *arguments, **options)
    model.detector.precision = "fp32"
    return model.scores(TEXTS)


@pytest.mark.parametrize(
    ("names", "labels", "machine", "architecture"),
    [
        (["Fake", "Real"], "", [0], "roberta"),
        (["human-written", "generated"], "", [1], "gpt2"),
        (["ChatGPT", "Human", "AI-generated"], "", [0, 2], "xlnet"),
        (["LABEL_0", "LABEL_1"], "machine,human", [0], "bert"),
    ],
)
def test_classifier_outputs_are_mapped_by_label_name(save_model, names, labels, machine, architecture):
    logits = save_model(names, architecture)
    expected = [logits(text).softmax(0)[machine].sum().item() for text in TEXTS]
    assert np.array(compute_scores(labels=labels))[:, 1] == pytest.approx(expected, abs=1e-5)
    assert np.ptp(expected) > 2e-4


def test_one_output_is_the_log_odds_of_its_class(save_model):
    logits = save_model(["human"])
    assert np.array(compute_scores())[:, 0] == pytest.approx(
        [logits(text).sigmoid().item() for text in TEXTS], abs=1e-5
    )


def test_six_generators_are_subtask_b(save_model):
    logits = save_model(TRACKS["b"].classes[::-1])
    assert compute_scores()[0] == pytest.approx(logits(TEXTS[0]).softmax(0).flip(0).tolist(), abs=1e-5)


@pytest.mark.parametrize("architecture", ["roberta", "xlnet"])
def test_tagger_scores_each_word_by_its_highest_token(save_model, architecture):
    logits = save_model(["machine", "human"], architecture, tagger=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained("pretrained")
    for text, actual in zip(TEXTS, compute_scores(), strict=True):
        expected = np.zeros(len(text.split(" ")))
        offsets = tokenizer(text, return_offsets_mapping=True).offset_mapping
        for (_, end), probability in zip(offsets, logits(text).softmax(1)[:, 0].tolist(), strict=True):
            if end:
                word = text[:end].count(" ")
                expected[word] = max(expected[word], probability)
        assert actual == pytest.approx(expected, abs=1e-5)
    assert [len(row) for row in api.load("pretrained").scores(["", "so long " * 400])] == [1, 801]


@pytest.mark.parametrize("names", [["LABEL_0", "LABEL_1"], ["0", "1"], ["NEGATIVE", "POSITIVE"], ["AI", "fake"]])
def test_ambiguous_outputs_require_labels(save_model, names):
    save_model(names)
    texts = write_jsonl("texts.jsonl", [{"id": 7, "text": TEXTS[0]}])
    assert "--labels human,machine" in run_expecting_error(baselines, "predict", "pretrained", texts, status=2)
    assert json.loads(baselines("predict", "pretrained", texts, "--labels", "human,machine").stdout)["id"] == 7


def test_base_model_and_wrong_track_are_rejected(save_model, get_tiny_model):
    with pytest.raises(InputError, match="has not been fine-tuned"):
        api.load(get_tiny_model("roberta"), labels=["human", "machine"])
    save_model(["human", "machine"])
    with pytest.raises(InputError, match="cannot predict for track c"):
        api.load("pretrained", subtask="c")


def test_it_runs_as_a_preset_with_no_training_file(save_model):
    save_model(["human", "machine"])
    texts = write_jsonl("data/subtaskA_dev_monolingual.jsonl", read_jsonl(SAMPLE / "subtaskA_dev_monolingual.jsonl"))
    assert (
        run_as_json(baselines, "run", "fine-tuned", "--model", "pretrained", "--subtask", "a", "--data", "data")["rows"]
        == 48
    )
    baselines("predict", "pretrained", texts, "--out", "direct.jsonl")
    (predictions_path,) = Path("runs").glob("*.jsonl")
    assert read_jsonl(predictions_path) == read_jsonl("direct.jsonl")
