import importlib
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def write_user_modules(monkeypatch):
    """`write_user_modules(mine="...")` writes mine.py. Each call unloads the modules written earlier."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    written = set()

    def unload_modules():
        for name in written:
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def write(**sources):
        for name, source in sources.items():
            Path(f"{name}.py").write_text(textwrap.dedent(source))
        written.update(sources)
        unload_modules()

    yield write
    unload_modules()
