"""A scikit-learn pipeline, wherever a preset goes."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

import baselines as api
from scorer import InputError
from tests.support import SAMPLE, baselines, build_set_options, read_jsonl, run_expecting_error

TRAIN, DEV = SAMPLE / "subtaskB_train.jsonl", SAMPLE / "subtaskB_dev.jsonl"
ROWS = [row for row in read_jsonl(TRAIN) if row["label"] != 2]
TEXTS = [row["text"] for row in read_jsonl(DEV)]
CUSTOM_PIPELINE = """
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

def counts(texts):
    return [[text.count(","), text.count(".")] for text in texts]

pipeline = make_pipeline(FunctionTransformer(counts), LogisticRegression())
"""


@pytest.mark.parametrize(
    "steps",
    [
        [LinearSVC(random_state=0)],
        [SelectKBest(chi2, k=50), MultinomialNB()],
        [RandomForestClassifier(3, random_state=0)],
        [CalibratedClassifierCV(LinearSVC(random_state=0), cv=2)],
    ],
)
def test_saved_pipeline_loads_without_code_and_matches_scikit_learn(steps):
    pipeline = make_pipeline(TfidfVectorizer(max_features=200), *steps)
    api.train(pipeline, "b", ROWS, out="model")
    reference = clone(pipeline).fit([row["text"] for row in ROWS], [row["label"] for row in ROWS])
    predictions = api.load("model").predict(TEXTS)
    assert [row["label"] for row in predictions] == reference.predict(TEXTS).tolist()
    if hasattr(reference, "predict_proba"):
        assert np.allclose(np.delete([row["probs"] for row in predictions], 2, axis=1), reference.predict_proba(TEXTS))
    assert not hasattr(pipeline, "classes_")


def test_a_regressor_gives_boundaries():
    rows = [("x a b c d e", 1), ("y a b c d e", 4)]
    model = api.train(make_pipeline(TfidfVectorizer(analyzer="char"), Ridge(alpha=1e-9)), "c", rows)
    assert [row["label"] for row in model.predict([text for text, _ in rows])] == [1, 4]


def test_settings_and_the_seed_reach_the_steps():
    pipeline = make_pipeline(TfidfVectorizer(), LinearSVC())
    settings = {"linearsvc__C": "0.5", "tfidfvectorizer__ngram_range": [1, 2], "seed": 7}
    vectorizer, svm = api.train(pipeline, "b", ROWS, settings=settings).detector.pipeline_
    assert (vectorizer.ngram_range, svm.C, svm.random_state) == ((1, 2), 0.5, 7)
    with pytest.raises(InputError, match="no setting 'C'.*linearsvc__C"):
        api.train(pipeline, "b", ROWS, settings={"C": 1})


def test_pipeline_with_custom_step_loads_only_when_named(write_user_modules):
    write_user_modules(mine=CUSTOM_PIPELINE)
    arguments = ["mine:pipeline", "--subtask", "b", *build_set_options(logisticregression__alpha=0.2)]
    baselines("train", *arguments, "--train", TRAIN, "--out", "model")
    write_user_modules()
    assert "--detector mine:pipeline" in run_expecting_error(baselines, "predict", "model", DEV)
    baselines("predict", "model", DEV, "--detector", "mine:pipeline", "--out", "out.jsonl")
    baselines("run", *arguments, "--data", SAMPLE)
    assert read_jsonl("out.jsonl") == read_jsonl(next(Path("runs").glob("*.jsonl")))


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (make_pipeline(FunctionTransformer(lambda texts: pytest.fail("it ran")), LinearSVC()), "cannot be saved"),
        (LogisticRegression(), "cannot be fitted"),
        (make_pipeline(TfidfVectorizer(), Ridge()), "must end in a classifier"),
        (TfidfVectorizer(), "that can predict"),
        (LogisticRegression, "an instance"),
    ],
)
def test_invalid_pipeline_is_rejected(pipeline, message):
    with pytest.raises(InputError, match=message):
        api.train(pipeline, "b", ROWS, out="model")
    assert not Path("model").exists()
