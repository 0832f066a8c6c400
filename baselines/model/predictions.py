"""The result of `Model.predict`: a list that a notebook displays as a table."""

from collections.abc import Iterable, Iterator

lazy import pandas as pd

from baselines.core.decoding import Prediction
from baselines.data.loading import TextBatch
from scorer.tracks.definitions import Track


class Predictions[PredictionRow](list[PredictionRow]):
    """A list with one dict for each text, in the texts' order. It is what `Model.predict` returns.

    Example:
        predictions = model.predict(frame)
        predictions.to_frame().to_csv("predictions.csv", index=False)
    """

    def __init__(self, rows: Iterable[PredictionRow] = (), texts: object = None) -> None:
        super().__init__(rows)
        self._index = get_pandas_index(texts)
        self._indexed_rows = list(self)

    def to_frame(self) -> pd.DataFrame:
        """Return a DataFrame with a row for each text. It has the index of the input, if that was a pandas object."""
        frame = pd.DataFrame(list(self))
        if self._index is not None and self == self._indexed_rows:
            frame.index = self._index.rename(None) if self._index.name in frame.columns else self._index
        return frame

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(max_rows=20, show_dimensions=True)


def get_pandas_index(rows: object) -> pd.Index | None:
    """Return the index of a DataFrame or a Series, or None for any other object."""
    index = getattr(rows, "index", None)
    return None if callable(index) else index


def attach_ids(batch: TextBatch, predictions: Iterable[Prediction], track: Track) -> Iterator[Prediction]:
    """Yield a row for each text of `batch`, given the `predictions` for its readable texts."""
    remaining = iter(predictions)
    for row_id in batch.ids:
        if reason := batch.errors.get(row_id):
            verdict = Prediction(verdict="unsure") if track.is_binary else Prediction()
            yield Prediction(id=row_id) | verdict | Prediction(reason=f"Not read: {reason}.")
        else:
            yield Prediction(id=row_id) | next(remaining)
    yield from remaining  # Texts in memory may have no ids.
