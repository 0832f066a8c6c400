"""Detectors of machine-generated text, for SemEval-2024 Task 8."""

from baselines.core.registry import register_kinds
from baselines.kinds import BUILTIN_KINDS
lazy from baselines.core.detector import Detector, Row
lazy from baselines.detection.documents import detect
lazy from baselines.detectors.classification.ngram import Ngram
lazy from baselines.detectors.linear import Linear
lazy from baselines.estimator import Estimator
lazy from baselines.model.model import Model
lazy from baselines.model.persistence import load, save
lazy from baselines.model.predictions import Predictions
lazy from baselines.model.training import train

__all__ = ["detect", "train", "load", "save", "Model", "Predictions", "Estimator", "Row", "Detector", "Linear", "Ngram"]

register_kinds(BUILTIN_KINDS)
