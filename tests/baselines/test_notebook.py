"""The notebook runs as it is shipped."""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.support import ROOT, read_jsonl


def test_the_notebook_goes_from_a_dataframe_to_a_scored_submission(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = NotebookClient(nbformat.read(ROOT / "docs" / "notebook.ipynb", as_version=4)).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    pages = [output["data"].get("text/html", "") for output in outputs if "data" in output]
    assert any("accuracy" in page for page in pages) and any("verdict" in page for page in pages)
    assert len(read_jsonl("submissions/owls/run-1/subtask_a_monolingual.jsonl")) == 48
    leaderboard = "".join(output["text"] for output in notebook.cells[-1].outputs)
    assert "owls" in leaderboard and "%" in leaderboard and "Error" not in leaderboard
