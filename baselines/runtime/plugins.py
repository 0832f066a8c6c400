"""User modules: importing them from the working directory, naming their objects, and detecting edits."""

import hashlib
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

UNIMPORTABLE_MODULE = "unnamed-object"  # The module part of the name of an object that cannot be imported.

_TOOLKIT_PACKAGES = ("baselines", "scorer")
_initial_digests: WeakKeyDictionary[ModuleType, str] = WeakKeyDictionary()


@contextmanager
def add_working_directory_to_path() -> Iterator[None]:
    """Make the working directory importable within the block, with lower priority than installed modules."""
    working_directory = os.getcwd()
    sys.path.append(working_directory)
    try:
        yield
    finally:
        # Compared by identity, because the user may have added an equal string.
        sys.path[:] = [entry for entry in sys.path if entry is not working_directory]


def get_import_name(target: object) -> str:
    """Return the `module:name` that imports `target`. If there is none, the module is `UNIMPORTABLE_MODULE`."""
    name = getattr(target, "__name__", type(target).__name__)
    module = getattr(target, "__module__", None) or UNIMPORTABLE_MODULE
    if getattr(sys.modules.get(module), name, None) is target:
        return f"{module}:{name}"
    # An instance, such as a pipeline, has no name of its own, but the script or notebook may bind one to it.
    for variable, value in vars(sys.modules["__main__"]).items():
        if value is target and not variable.startswith("_"):
            return f"__main__:{variable}"
    return f"{UNIMPORTABLE_MODULE}:{name}"


def is_toolkit_module(module: str) -> bool:
    return module.partition(".")[0] in _TOOLKIT_PACKAGES


def hash_module_source(module: str) -> str:
    """Return a digest of the file of the imported `module`, or a random value if it has no file."""
    imported_module = sys.modules.get(module)
    path = getattr(imported_module, "__file__", None)
    if imported_module is None or not path or not os.path.isfile(path):
        return secrets.token_hex()
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    # If the file was edited since the first call, the running code matches neither version alone.
    return _initial_digests.setdefault(imported_module, digest) + digest
