"""T5's scores, against the likelihood that transformers itself gives each answer."""

import numpy as np
import pytest

from baselines import train
from scorer.errors import UsageError
from scorer.tracks.definitions import TRACKS
from tests.baselines.engine.helpers import ROWS, TEXTS, configure_detector, torch

transformers = pytest.importorskip("transformers")


def compute_log_likelihood(directory, text, classes, answer):
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(directory)
    inputs = tokenizer(f"{text} Who wrote the text above: {' or '.join(classes)}?", return_tensors="pt")
    labels = tokenizer(answer, return_tensors="pt").input_ids
    with torch.no_grad():
        return -model(**inputs, labels=labels).loss.item() * labels.shape[1]


def test_a_class_has_the_likelihood_of_its_name_as_the_answer(get_tiny_model):
    classes, text = TRACKS["b"].classes, "Ugh, the oven"
    model = train("flan-t5-prompt", "b", settings={"model": get_tiny_model("t5"), "precision": "fp32"})
    expected = torch.tensor(
        [compute_log_likelihood(get_tiny_model("t5"), text, classes, name) for name in classes]
    ).log_softmax(0)
    assert np.allclose(np.log(model.scores([text, *TEXTS[:3]])[0]), expected, atol=1e-4)


def test_loss_is_the_negative_log_likelihood_of_the_gold_answers(get_tiny_model):
    classes, rows = TRACKS["a-mono"].classes, [next(row for row in ROWS if row.label == label) for label in (0, 1)]
    detector = configure_detector(get_tiny_model("t5"), "t5-finetune")
    detector.build_network()
    loss = detector.compute_loss(detector.collate(detector.build_examples(rows)).to_device())
    expected = [compute_log_likelihood(get_tiny_model("t5"), row.text, classes, classes[row.label]) for row in rows]
    assert loss.item() == pytest.approx(-np.mean(expected), abs=1e-4)


def test_only_the_text_is_truncated(get_tiny_model):
    detector = configure_detector(get_tiny_model("t5"), "t5-finetune", max_length=40)
    detector.build_network()
    (ids,) = detector.encode_texts([TEXTS[0] * 3])
    assert len(ids) == 39 and detector.tokenizer.transformers_tokenizer.decode(ids).endswith("human or machine?")
    detector.max_length = 8
    with pytest.raises(UsageError, match="max_length=8 is too small"):
        detector.encode_texts(TEXTS)
