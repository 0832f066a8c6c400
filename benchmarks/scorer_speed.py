"""`scorer score` beside a polars join and the official scorer: python benchmarks/scorer_speed.py [KIT]

KIT is your clone of the official kit. Without it, that scorer is left out.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from timing import compute_median_usage, generate_texts, get_program_path, measure_command

from scorer.io.records import write_rows

REPEATS = 5
OFFICIAL_REPEATS = 3
# polars at its quickest: lazy scans with the types given, on every core. It gives accuracy, and checks nothing.
POLARS_JOIN = """
import sys, polars as pl
schema = {"id": getattr(pl, sys.argv[3]), "label": pl.Int64}
pred, gold = (pl.scan_ndjson(path, schema=schema) for path in sys.argv[1:3])
print(gold.join(pred, on="id").select((pl.col("label") == pl.col("label_right")).mean()).collect().item())
"""


class ScoringCase(NamedTuple):
    title: str
    rows: int
    words: int = 0
    shuffled: bool = False
    string_ids: bool = False


CASES = [
    ScoringCase("5,000 rows, labels only", 5000),
    ScoringCase("34,272 rows with texts", 34_272, words=400),
    ScoringCase("1,000,000 rows, labels only", 1_000_000),
    ScoringCase("1,000,000 rows, shuffled", 1_000_000, shuffled=True),
    ScoringCase("1,000,000 rows, shuffled, random strings as ids", 1_000_000, shuffled=True, string_ids=True),
]


def write_input(case: ScoringCase, gold: Path, predictions: Path) -> None:
    rng = random.Random(0)
    ids = [f"x{rng.getrandbits(64):016x}" for _ in range(case.rows)] if case.string_ids else range(case.rows)
    extras = [{"text": text} for text in generate_texts(case.rows, case.words)] if case.words else [{}] * case.rows
    gold_rows = zip(ids, extras, strict=True)
    write_rows(gold, ({**extra, "label": rng.randrange(2), "id": row_id} for row_id, extra in gold_rows))
    order = rng.sample(ids, case.rows) if case.shuffled else ids
    write_rows(predictions, ({"id": row_id, "label": rng.randrange(2)} for row_id in order))


def check_agreement(ours: list[object], polars: list[object]) -> None:
    our_result = json.loads(subprocess.check_output([*map(str, ours), "--json"]))
    peer_accuracy = float(subprocess.check_output(list(map(str, polars))))
    if abs(our_result["metrics"]["accuracy"] - peer_accuracy) > 1e-9:
        sys.exit("polars and the scorer disagree")


def main(kit: Path | None, directory: Path) -> None:
    gold, predictions = directory / "gold.jsonl", directory / "pred.jsonl"
    peers = ["polars join", "Official scorer"] if kit else ["polars join"]
    print("| Input | `scorer score` |" + "".join(f" {peer} | Its CPU time over ours |" for peer in peers))
    print("|---|---|" + "---|---|" * len(peers))
    for case in CASES:
        write_input(case, gold, predictions)
        ours = [get_program_path("scorer"), "score", predictions, gold]
        polars = [sys.executable, "-c", POLARS_JOIN, predictions, gold, "String" if case.string_ids else "Int64"]
        check_agreement(ours, polars)
        rounds = [(measure_command(ours), measure_command(polars)) for _ in range(REPEATS)]
        our_usage, *peer_usages = map(compute_median_usage, zip(*rounds, strict=True))
        if kit:
            official = [sys.executable, "subtaskA/scorer/scorer.py", "-g", gold, "-p", predictions]
            peer_usages.append(compute_median_usage([measure_command(official, kit) for _ in range(OFFICIAL_REPEATS)]))
        cells = "".join(f" {usage} | {usage.cpu_seconds / our_usage.cpu_seconds:.1f}x |" for usage in peer_usages)
        print(f"| {case.title} ({gold.stat().st_size / 1e6:.1f} MB) | {our_usage} |{cells}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1]) if sys.argv[1:] else None, Path(temporary_directory))
