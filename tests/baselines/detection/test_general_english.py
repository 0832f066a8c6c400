"""The bundled detector, with its real pretrained model."""

import heapq
import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from baselines import detect, load
from tests.support import RESEARCH_DATA, ROOT, baselines, needs_real_data, read_jsonl

# An essay on heaps that has been in Python's standard library since 2002.
HUMAN_TEXT = heapq.__about__[heapq.__about__.index("If this heap invariant") :]
# Written by a language model.
MACHINE_TEXT = """\
In today's rapidly evolving world, public libraries play a pivotal role in fostering inclusive and resilient
communities. Far more than repositories of books, they serve as dynamic hubs where individuals from diverse backgrounds
can access information, develop essential skills, and forge meaningful connections. By offering free resources and
welcoming spaces, libraries help bridge the digital divide and empower people to navigate an increasingly complex
landscape. Moreover, their commitment to lifelong learning ensures that curiosity is nurtured at every stage of life,
from early childhood through retirement.

Furthermore, libraries contribute significantly to civic engagement and social cohesion. Through workshops, cultural
events, and collaborative initiatives, they create opportunities for dialogue and mutual understanding. These programs
not only enrich individual lives but also strengthen the fabric of society as a whole. However, libraries face
significant challenges, including limited funding and shifting public expectations. Addressing these obstacles requires
a multifaceted approach that combines innovative thinking with sustained investment. Ultimately, by embracing change
while remaining true to their core mission, libraries can continue to serve as beacons of knowledge and opportunity,
ensuring that future generations inherit a more informed, equitable, and connected world.
"""
GERMAN_TEXT = (
    "Am Sonntag fuhren wir mit dem alten Zug nach Bremen, weil meine Schwester dort eine kleine Wohnung gefunden "
    "hatte. Leider regnete es den ganzen Tag, und niemand wollte die schweren Kisten tragen. Erst gegen Abend kam "
    "ein Nachbar vorbei, der uns seinen Wagen lieh und später sogar eine Suppe kochte."
)


@pytest.fixture(scope="module")
def model():
    pytest.importorskip("torch")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        hf_hub_download("FacebookAI/roberta-base", "config.json")
    except LocalEntryNotFoundError:
        pytest.skip("the Hugging Face hub cannot be reached")
    return load("general-english")


def test_the_weights_are_small_and_the_backbone_is_pinned():
    directory = ROOT / "baselines/model/bundled/general-english"
    assert 0 < sum(path.stat().st_size for path in directory.rglob("*")) < 5_000_000
    (revision,) = json.loads((directory / "model.json").read_text())["revisions"].values()
    assert len(revision) == 40


def test_detect_needs_no_model_argument(model):
    Path("essays").mkdir()
    for name, text in {"german": GERMAN_TEXT, "human": HUMAN_TEXT, "machine": MACHINE_TEXT}.items():
        Path(f"essays/{name}.txt").write_text(text, "utf-8")
    baselines("detect", "essays", "--out", "verdicts.jsonl")
    german, human, machine = read_jsonl("verdicts.jsonl")
    assert german["verdict"] == "unsure" and "language" in german["reason"]
    assert (human["label"], human["verdict"]) == (0, "human")
    assert (machine["label"], machine["verdict"]) == (1, "machine")


def test_only_the_machine_passages_of_a_mixed_document_are_flagged(model):
    (document,) = detect(HUMAN_TEXT + MACHINE_TEXT, model)
    flagged = [passage for passage in document["passages"] if passage["verdict"] == "machine"]
    assert document["verdict"] == "machine"
    assert flagged and all(passage["end"] > len(HUMAN_TEXT) for passage in flagged)


def test_line_wraps_and_curly_quotes_do_not_change_the_score(model):
    retyped = textwrap.fill(MACHINE_TEXT, 50, break_on_hyphens=False).replace("'", "’")
    original, changed = model.scores([MACHINE_TEXT, retyped])
    assert changed[0] == pytest.approx(original[0], rel=1e-3)


def test_without_a_connection_one_line_says_what_to_do(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("HF_HUB_CACHE", "empty-cache")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    command = [sys.executable, "-m", "baselines", "detect", "--text", MACHINE_TEXT]
    process = subprocess.run(command, capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1 and "FacebookAI/roberta-base" in line and "connect" in line


@needs_real_data
def test_it_can_be_calibrated_on_human_texts(model):
    rows = read_jsonl(RESEARCH_DATA / "data/shifted/recent_models.jsonl")
    texts = [row["text"] for row in rows if row["label"] == 0 and row["source"] == "pubmed"][:25]
    Path("human.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    baselines("calibrate", "general-english", "--human", "human.jsonl", "--out", "calibrated")
    calibrated = load("calibrated")
    assert calibrated.calibration.buckets[0].text_count in range(20, len(texts) + 1)
    assert "machine" not in {row["verdict"] for row in detect(texts, calibrated)}
