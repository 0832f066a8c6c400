"""Check and score predictions for SemEval-2024 Task 8, machine-generated text detection.

`validate` checks predictions without gold labels, `score` computes their metrics, and `compare` tests whether two
systems differ. Each takes files or rows in memory. What a user can fix is raised as `InputError`.
"""

import sys

# A competition's copy of this package runs under any `python`, so this file must parse in older versions.
if sys.version_info < (3, 15):  # noqa: UP036
    sys.exit(f"scorer needs Python 3.15 or later, but {sys.executable} is Python {sys.version.split()[0]}.")

from scorer.comparison import compare
from scorer.errors import InputError
from scorer.results import Comparison, Score
from scorer.scoring import score
from scorer.validation import validate
from scorer.version import __version__

__all__ = ["Comparison", "InputError", "Score", "__version__", "compare", "score", "validate"]
