"""Context managers that translate the exceptions of torch and the Hugging Face libraries into one-line InputErrors."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from scorer.errors import InputError, escape_unprintable


def translate_load_error(name: str | Path) -> AbstractContextManager[None]:
    return translate_errors(f"cannot load the model {name}")


def translate_write_error(description: str) -> AbstractContextManager[None]:
    return translate_errors(f"cannot write {description}, perhaps for lack of disk space")


@contextmanager
def translate_errors(problem: str) -> Iterator[None]:
    """Raise any exception of the block as an InputError that gives `problem` and the first line of the cause."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        lines = str(error).strip().splitlines()
        cause = lines[0] if lines else type(error).__name__
        raise InputError(escape_unprintable(f"{problem}: {cause}")) from error
