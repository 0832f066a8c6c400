"""Serialize objects such as scikit-learn models with skops. Unlike a pickle, its file can name only allowed types.

`trusted_code` extends the allowed types by dotted names of classes or functions, and by names of packages.
"""

import json
import pkgutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED

import skops.io
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer

_DATA_TYPES = frozenset(
    {
        "builtins.frozenset",
        "collections.Counter",
        "numpy.dtype",
        *(f"scipy.sparse._{layout}.{layout}_{shape}" for layout in ("csr", "csc") for shape in ("matrix", "array")),
    }
)
# The parts of scikit-learn that read files, start processes or call what they are given.
_UNSAFE_SKLEARN_MODULES = ("sklearn.datasets.", "sklearn.externals.", "sklearn.utils.", "sklearn.callback.")
_SCORING_MODULES = ("sklearn.feature_selection.", "sklearn.metrics.")
# A pipeline that uses one function of these does not make all their functions safe to call.
_GENERAL_PACKAGES = sys.stdlib_module_names | {"numpy", "scipy", "pandas", "joblib", "sklearn", "torch"}


def save_objects(objects: Mapping[str, object], path: Path, trusted_code: Collection[str]) -> None:
    with _translate_skops_errors(), _pack_vocabularies(dict(objects)):
        content = skops.io.dumps(dict(objects), compression=ZIP_DEFLATED, compresslevel=1)
        _check_types(content, trusted_code)
    path.write_bytes(content)


def load_objects(path: Path, trusted_code: Collection[str]) -> dict[str, object]:
    content = path.read_bytes()
    with _translate_skops_errors():
        objects = dict(skops.io.loads(content, trusted=_check_types(content, trusted_code)))
        _unpack_vocabularies(objects)
    return objects


def find_required_code(model: object) -> set[str]:
    """Return the `trusted_code` that an unfitted model needs. Raises ValueError if it cannot be serialized."""
    with _translate_skops_errors():
        names = skops.io.get_untrusted_types(data=skops.io.dumps(model))
    untrusted = {name for name in names if not _is_allowed(name, ())}
    if unimportable := [name for name in untrusted if _find_definition(name) is None]:
        raise ValueError(
            f"it contains {min(unimportable)}; use a function or class that is defined at the top level of a module"
        )
    return untrusted | ({_get_package(name) for name in untrusted} - _GENERAL_PACKAGES)


def _check_types(content: bytes, trusted_code: Collection[str]) -> list[str]:
    """Return the types that skops does not trust by default. Raises ValueError if one is not allowed."""
    names: list[str] = skops.io.get_untrusted_types(data=content)
    if rejected := [name for name in names if not _is_allowed(name, trusted_code)]:
        raise ValueError(f"it contains {', '.join(rejected)}, which could run code when loaded")
    return names


def _is_allowed(name: str, trusted_code: Collection[str]) -> bool:
    if name in _DATA_TYPES or name in trusted_code:
        return True
    if _get_package(name) in trusted_code:
        return _find_definition(name) is not None
    if _get_package(name) != "sklearn" or name.startswith(_UNSAFE_SKLEARN_MODULES):
        return False
    definition = _find_definition(name)
    return isinstance(definition, type) or (definition is not None and name.startswith(_SCORING_MODULES))


def _find_definition(name: str) -> object | None:
    """Return the class or function of this dotted name, or None if the module lacks it or only imports it."""
    module, _, attribute = name.rpartition(".")
    try:
        definition: object = pkgutil.resolve_name(f"{module}:{attribute}")
    except ImportError, AttributeError, ValueError:
        return None
    return definition if getattr(definition, "__module__", None) == module else None


def _get_package(name: str) -> str:
    return name.partition(".")[0]


@contextmanager
def _translate_skops_errors() -> Iterator[None]:
    """Convert to ValueError whatever skops raises, which depends on the object or the file."""
    try:
        yield
    except Exception as error:
        raise ValueError(str(error) or type(error).__name__) from error


@contextmanager
def _pack_vocabularies(models: object) -> Iterator[None]:
    """Temporarily store each fitted vocabulary as JSON. skops would take 500 bytes and 0.1 ms for each word."""
    vocabularies = {vectorizer: vectorizer.vocabulary_ for vectorizer in _iter_vectorizers(models, set())}
    try:
        for vectorizer, vocabulary in vocabularies.items():
            if all(type(term) is str for term in vocabulary):
                vectorizer.vocabulary_ = json.dumps(vocabulary, default=int)
        yield
    finally:
        for vectorizer, vocabulary in vocabularies.items():
            vectorizer.vocabulary_ = vocabulary


def _unpack_vocabularies(models: object) -> None:
    for vectorizer in _iter_vectorizers(models, set()):
        if isinstance(vectorizer.vocabulary_, str):
            vectorizer.vocabulary_ = json.loads(vectorizer.vocabulary_)


def _iter_vectorizers(value: object, visited_ids: set[int]) -> Iterator[CountVectorizer]:
    if id(value) in visited_ids or not isinstance(value, BaseEstimator | dict | list | tuple):
        return
    visited_ids.add(id(value))
    if isinstance(value, CountVectorizer):
        if hasattr(value, "vocabulary_"):
            yield value
        return
    contents = vars(value) if isinstance(value, BaseEstimator) else value
    for item in contents.values() if isinstance(contents, dict) else contents:
        yield from _iter_vectorizers(item, visited_ids)
