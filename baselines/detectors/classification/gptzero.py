"""GPTZero's hosted API. This is the only detector that sends a text anywhere."""

import os
from collections.abc import Sequence

import numpy as np

from baselines.core.detector import Detector, FloatArray, Row, Scores
from baselines.runtime.cache import compute_cached
from scorer.errors import InputError, format_value
from scorer.http import request_json

_URL = "https://api.gptzero.me/v2/predict/text"
_MAX_CHARACTERS = 50_000


class GptZeroDetector(Detector):
    """The URL and the API key come only from the environment, so a saved model cannot contain or redirect them."""

    version: str = ""
    """The version of GPTZero's model to request. If it is empty, the service chooses."""

    zero_shot = True
    hosted = True

    @property
    def uses_dev(self) -> bool:
        return False

    def fit(self, rows: Sequence[Row], dev: Sequence[Row]) -> None:
        pass

    def predict(self, texts: Sequence[str]) -> Scores:
        url = os.environ.get("GPTZERO_URL", _URL)
        key = ["GPTZero", url, self.version]
        # Responses cost money, so each is cached immediately and permanently.
        return compute_cached(
            key, texts, lambda chunk: [self._request_scores(url, chunk[0])], chunk_size=1, is_permanent=True
        )

    def _request_scores(self, url: str, text: str) -> FloatArray:
        if not text.strip():
            return np.array([0.5, 0.5])
        if not (key := os.environ.get("GPTZERO_API_KEY", "").strip()):
            raise InputError("set GPTZERO_API_KEY. This preset sends each text to GPTZero, which may charge for it.")
        body = {"document": text[:_MAX_CHARACTERS]} | ({"version": self.version} if self.version else {})
        response = request_json(url, {"x-api-key": key, "Accept": "application/json"}, body)
        try:
            document = response["documents"][0]
            classes = document.get("class_probabilities")
            machine = float(1 - classes["human"] if classes else document["completely_generated_prob"])
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"{url} returned a response without a probability: {format_value(response, 200)}"
            ) from error
        return np.clip([1 - machine, machine], 0, 1)
