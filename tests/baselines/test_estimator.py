"""Presets in scikit-learn's model selection tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import baselines as api
from scorer import InputError
from tests.support import SAMPLE, read_jsonl

A, B = (pd.DataFrame(read_jsonl(SAMPLE / f"subtask{name}.jsonl")) for name in ("A_train_monolingual", "B_train"))


def test_estimator_matches_train():
    estimator = api.Estimator("ngram", C=4).fit(B, B["label"])
    expected = api.train("ngram", "b", B, settings={"C": 4}).scores(B["text"].tolist())
    assert np.allclose(pickle.loads(pickle.dumps(estimator)).predict_proba(B["text"]), expected)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_cross_validation(scoring):
    assert cross_val_score(api.Estimator("ngram"), A["text"], A["label"], cv=2, scoring=scoring).min() > 0.7


def test_a_grid_search_over_settings_and_presets_inside_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(lambda texts: texts.str.lower()), api.Estimator())
    grid = [{"estimator__preset": ["majority"]}, {"estimator__C": np.array([1.5]), "estimator__longest": [1]}]
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(B["text"], B["label"])
    detector = search.best_estimator_[-1].model_.detector
    assert (detector.C, detector.longest) == (1.5, 1) and search.best_score_ > 0.5


@pytest.mark.parametrize("names", [["human", "ai"], ["student", "gpt"], [False, True], [-1, 1], [3, 5]])
def test_predict_returns_the_original_label_values(names):
    labels = np.array(names)[A["label"]]
    estimator = api.Estimator().fit(A["text"].tolist(), labels)
    assert estimator.classes_.tolist() == sorted(names) and estimator.score(A["text"], labels) > 0.95
    assert estimator.model_.predict(A["text"][A["label"] == 0].iloc[0])[0]["label"] == 0


def test_any_number_of_classes():
    texts, labels = [f"word{number % 8}" for number in range(32)], [f"class {number % 8}" for number in range(32)]
    assert api.Estimator().fit(texts, labels).predict(texts).tolist() == labels


def test_boundaries_make_it_a_regressor():
    estimator = api.Estimator("majority", "c").fit(["a b c d e"] * 3, [1, 2, 5])
    assert estimator.score(["a b c d e"] * 2, [1, 5]) == -2
    assert is_regressor(api.Estimator("tfidf-linear")) and is_classifier(api.Estimator())


def test_invalid_arguments_are_rejected():
    with pytest.raises(NotFittedError):
        clone(api.Estimator(C=4)).predict(["a"])
    with pytest.raises(InputError, match="differ in length"):
        api.Estimator().fit(["a", "b"], [0, 1, 0])
    with pytest.raises(InputError, match="not a string"):
        api.Estimator().fit(np.zeros((2, 3)), [0, 1])
    with pytest.raises(InputError, match="no setting 'colour'"):
        api.Estimator(colour="red").fit(["a", "b"], [0, 1])
