"""The docs' commands run as written. Blocks marked `bash` need a download, a GPU or GitHub, and are skipped."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, SAMPLE, read_jsonl

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The examples in the docs of earlier releases, which users have copied into their own programs.
RELEASED_PAGES = sorted(ROOT.glob("tests/stored/docs-*/*.md"))
TUTORIALS = [page for page in PAGES + RELEASED_PAGES if re.search("(?m)^```(sh|python)$", page.read_text("utf-8"))]


def find_code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def run_command(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: f"{page.parent.name}/{page.stem}")
def test_examples_run(page, request):
    script = "".join(find_code_blocks(page, "sh"))
    if page.stem == "corpus":
        Path("essays").mkdir()
        for row in read_jsonl(SAMPLE / "subtaskB_dev.jsonl"):
            Path(f"essays/{row['id']}.txt").write_text(row["text"])
        model = request.getfixturevalue("get_tiny_model")("llama")
        script = script.replace("HuggingFaceTB/SmolLM2-135M-Instruct", f"{model} --max-tokens 64")
    output = run_command("sh", "-ec", script)
    for code in find_code_blocks(page, "python"):
        assert run_command(sys.executable, "-c", code)
    if page.stem == "corpus":
        assert len(re.findall(r"(?m) baseline$", output)) == 2


def test_the_readme_shows_real_output():
    (session,) = find_code_blocks(PAGES[0], "console")
    commands, _, tail = session.rpartition("\n$ ")
    last, _, expected = tail.partition("\n")
    run_command("sh", "-ec", commands.replace("$ ", ""))
    assert run_command("sh", "-ec", last) == expected


def find_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_resolve():
    links = [
        (page.name, page.parent / (target or page.name), anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert len(links) > len(PAGES)
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in find_anchors(link[1]))] == []


def test_the_reference_is_up_to_date():
    pytest.importorskip("torch")
    pages = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["render_pages"]()
    assert [path.name for path, text in pages.items() if path.read_text("utf-8") != text] == [], "run `make reference`"
    assert not [path.name for path, text in pages.items() if "|  |" in text], "a setting has no description"
