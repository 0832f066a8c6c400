"""`baselines predict` beside what a user would write by hand: its time, and its memory as the input grows.

    python benchmarks/predict_speed.py TRAIN_FILE [--classifier HUB_ID]

TRAIN_FILE is a training file of subtask A. Its texts are repeated to make the inputs. Every figure is that of a whole
process, from its start to a written prediction file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from scorer.io.records import read_table, write_rows

TEST_SET_SIZE = 34_272  # Of the official English test set.
CLASSIFIED_TEXTS = 32
REFERENCE_TRAINING = """
import sys, joblib, pandas
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
rows = pandas.read_json(sys.argv[1], lines=True)
words = TfidfVectorizer(ngram_range=(1, 2), max_features=30_000, sublinear_tf=True)
joblib.dump(make_pipeline(words, LinearSVC(C=2)).fit(rows.text, rows.label), "by-hand.joblib")
"""
REFERENCE_PREDICTION = """
import joblib, pandas
rows = pandas.read_json("texts.jsonl", lines=True)
rows["label"] = joblib.load("by-hand.joblib").predict(rows.text)
rows[["id", "label"]].to_json("by-hand.jsonl", orient="records", lines=True)
"""
REFERENCE_CLASSIFICATION = """
import sys, pandas, transformers
rows = pandas.read_json("texts.jsonl", lines=True)
answers = transformers.pipeline("text-classification", sys.argv[1], truncation=True)(list(rows.text))
pandas.DataFrame(answers).to_json("by-hand.jsonl", orient="records", lines=True)
"""


def time_python(title: str, *arguments: str) -> None:
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{title} failed")
    seconds = time.perf_counter() - start_time
    print(f"| {title} | {seconds:.1f} | {usage.ru_maxrss / 1024:,.0f} |", flush=True)


def write_texts(texts: list[str], count: int) -> None:
    rows = ({"id": index, "text": f"{text} {index}"} for index, text in enumerate(islice(cycle(texts), count)))
    write_rows(Path("texts.jsonl"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=os.path.abspath)
    parser.add_argument("--classifier", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    arguments = parser.parse_args()
    texts = read_table(arguments.train, ["text"])["text"]
    predict = ["-m", "baselines", "predict", "--out", "ours.jsonl"]

    print("| Job | Seconds | Peak MB of the main process |\n|---|---:|---:|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        training = ["--subtask", "a-mono", "--train", arguments.train, "--out", "model"]
        time_python("train ngram", "-m", "baselines", "train", "ngram", *training)
        time_python("the same by hand, with no verdicts", "-c", REFERENCE_TRAINING, arguments.train)
        for count in (TEST_SET_SIZE // 10, TEST_SET_SIZE):
            write_texts(texts, count)
            time_python(f"predict with ngram, {count:,} texts", *predict, "model", "texts.jsonl")
            time_python("the same by hand, with no verdicts", "-c", REFERENCE_PREDICTION)
        write_texts(texts, CLASSIFIED_TEXTS)
        classifier = [arguments.classifier, "texts.jsonl", "--labels", "human,machine"]
        time_python(f"predict with a fine-tuned classifier, {CLASSIFIED_TEXTS} texts", *predict, *classifier)
        time_python("the same with transformers' pipeline", "-c", REFERENCE_CLASSIFICATION, arguments.classifier)


if __name__ == "__main__":
    main()
