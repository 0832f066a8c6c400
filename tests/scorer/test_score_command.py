import gzip
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import scorer as api
from tests.support import (
    RESEARCH_DATA,
    needs_real_data,
    read_jsonl,
    run_as_json,
    run_expecting_error,
    scorer,
    write_jsonl,
    write_labels,
)

VALID = b'{"id": 0, "label": 0}\n{"id": 1, "label": 1}\n{"id": 2, "label": 0}\n{"id": 3, "label": 0}\n'
reuse_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def gold(isolate_environment):
    return write_labels("gold.jsonl", [0, 1, 1, 0])


def write_predictions(content, name="pred.jsonl"):
    Path(name).write_bytes(content)
    return name


def write_zip(members, name="upload.zip"):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


@pytest.mark.parametrize(
    "content",
    [
        VALID,
        VALID.rstrip(),
        b"\n".join(reversed(VALID.split(b"\n"))),
        b"\xef\xbb\xbf" + VALID.replace(b"\n", b"\r\n") + b"\r\n",
        VALID.replace(b"\n", b"\r"),
        VALID.replace(b": 1", b': "1"').replace(b": 0", b": 0.0"),
        VALID.replace(b'"label": 0', b'"label": "Human"').replace(b'"label": 1', b'"label": "MACHINE"'),
        VALID.replace(b"}", b', "loss": NaN, "note": "\\ud83d"}'),
        gzip.compress(VALID),
    ],
)
def test_equivalent_encodings_give_the_same_score(content):
    assert run_as_json(scorer, "score", write_predictions(content), "gold.jsonl")["metrics"]["accuracy"] == 0.75
    assert "75.00%" in scorer("score", "-", "gold.jsonl", stdin=content).stdout


@pytest.mark.parametrize(
    ("content", "expected_parts"),
    [
        (VALID[:22], ["3 ids missing", "id 1", "id 3"]),
        (VALID + VALID[:22], ["repeated id", "line 5: id 0, first on line 1"]),
        (b"\n\n" + VALID + b'{"id": 9, "label": 1}', ["line 7: id 9", "another split"]),
        (VALID.replace(b"label", b"guess"), ['no "label"', '["id", "guess"]']),
        (VALID.replace(b'"label": 1', b'"label": "LLM"'), ['line 2: "LLM"', "0 (human), 1 (machine)"]),
        (VALID.replace(b'"label": 1', b'"label": 5'), ["line 2: 5"]),
        (VALID.replace(b'"label": 1', b'"label": true'), ["line 2: true"]),
        (VALID.replace(b'"label": 1', b'"label": 0.7'), ["line 2: 0.7"]),
        (VALID.replace(b'"label": 1', b'"label": [1]'), ["line 2: [1]"]),
        (VALID.replace(b'"id": 1', b'"id": true'), ["bad id", "line 2"]),
        (VALID.replace(b'"id": 1', b'"id": "01"'), ['id "01"', "1 id missing"]),
        (VALID.replace(b'"label": 1', b'"label": "\\u001b[2J"'), ["\\u001b[2J"]),
        (VALID.replace(b"0}", b"null}", 1)[:-2], ["line 1: null", "line 4"]),
        (b"0 0\n1 1\n", ["not JSON Lines", '{"id": 0, "label": 1}']),
        (VALID.decode().encode("utf-16"), ["UTF-8"]),
        (VALID.replace(b"1}", b"[" * 900 + b"]" * 900 + b"}"), ["line 2"]),
        (b"", ["the file is empty"]),
        (b"[" * 100_000, ["line 1"]),
        (gzip.compress(VALID)[:-9], ["cannot read"]),
        (b"PK\x03\x04 broken", ["cannot read"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_errors_name_their_lines(content, expected_parts):
    message = run_expecting_error(scorer, "score", write_predictions(content), "gold.jsonl")
    assert [part for part in expected_parts if part not in message] == []


def test_lines_are_counted_across_blocks():
    rows = [{"id": number, "label": 0, "note": "x" * 100} for number in range(9000)]
    write_jsonl("gold.jsonl", rows)
    rows[8000]["label"] = 7
    write_predictions(b"\n" + write_jsonl("pred.jsonl", rows).read_bytes())
    assert "line 8002: 7" in run_expecting_error(scorer, "score", "pred.jsonl", "gold.jsonl")


def test_messages_do_not_depend_on_the_gold_labels():
    write_predictions(VALID[:44].replace(b"1}", b"9}"))
    first = run_expecting_error(scorer, "score", "pred.jsonl", "gold.jsonl")
    write_labels("gold.jsonl", [1, 0, 0, 1], id=[3, 2, 1, 0])
    assert run_expecting_error(scorer, "score", "pred.jsonl", "gold.jsonl") == first


@reuse_fixtures
@given(st.integers(0, 300), st.binary(max_size=4), st.sampled_from(["plain", "gzip", "zip"]))
def test_corrupt_file_never_raises(offset, noise, form):
    content = {
        "plain": VALID,
        "gzip": gzip.compress(VALID, mtime=0),
        "zip": Path(write_zip({"a.jsonl": VALID})).read_bytes(),
    }[form]
    offset %= len(content)
    result = scorer(
        "score", write_predictions(content[:offset] + noise + content[offset + 2 :]), "gold.jsonl", status=None
    )
    assert ("4 rows" in result.stdout) if result.exit_code == 0 else result.stderr.startswith("Error: ")


def test_a_zip_gives_the_file_of_the_gold_track():
    members = {"run/subtask_a_monolingual.jsonl": VALID, "run/subtask_b.jsonl": b"", "__MACOSX/run/._x.jsonl": b"x"}
    assert api.score(write_zip(members), "gold.jsonl").value == 0.75
    assert "subtask_c.jsonl" in run_expecting_error(scorer, "score", "upload.zip", "gold.jsonl", "--subtask", "c")


def test_limits():
    assert "line 1: over the limit" in run_expecting_error(
        scorer, "validate", write_predictions(gzip.compress(b" " * 2**25, 1))
    )
    with open("huge.jsonl", "wb") as stream:
        stream.truncate(2**31)
    assert "1 GiB" in run_expecting_error(scorer, "validate", "huge.jsonl")
    content = bytearray(Path(write_zip({"a.jsonl": VALID})).read_bytes())
    size_field = content.index(b"PK\x01\x02") + 24
    content[size_field : size_field + 4] = (2**31).to_bytes(4, "little")
    assert "1 GiB" in run_expecting_error(scorer, "validate", write_predictions(bytes(content)))


def test_boundaries():
    write_labels("gold.jsonl", [0, 30, 90], id=["07", "7", "1_0"])
    result = scorer("score", write_labels("pred.jsonl", [-1, 30.0, 80], id=["07", 7, "1_0"]), "gold.jsonl", "--json")
    expected = {"mae": 11 / 3, "median_error": 1, "exact": 1 / 3, "within_5": 2 / 3, "bias": -11 / 3}
    assert json.loads(result.stdout)["metrics"] == pytest.approx(expected)
    assert "negative" in result.stderr
    assert "whole word index" in run_expecting_error(
        scorer, "score", write_labels("pred.jsonl", [1.5, 2, 3]), "gold.jsonl"
    )


@pytest.mark.parametrize(
    ("name", "values", "track"),
    [
        ("g.jsonl", [0, 1], "a-mono"),
        ("g.jsonl", [0, 5, 2], "b"),
        ("g.jsonl", ["human", "dolly"], "b"),
        ("g.jsonl", [0, 3, 9], "c"),
        ("subtaskA_dev_multilingual.jsonl", [0, 1], "a-multi"),
        ("subtaskC.jsonl", [0, 1], "c"),
    ],
)
def test_the_track_is_inferred_and_printed(name, values, track):
    assert f"track {track} (from" in scorer("score", write_labels("p.jsonl", values), write_labels(name, values)).stdout


@pytest.mark.parametrize("classes", [7, 10])
def test_other_class_counts_are_not_taken_for_boundaries(classes):
    values = list(range(classes))
    assert "--subtask" in run_expecting_error(
        scorer, "score", write_labels("p.jsonl", values), write_labels("g.jsonl", values), status=2
    )


@pytest.mark.parametrize("field", ["probs", "verdict"])
def test_swap_is_detected_from_contents_and_not_from_names(field):
    write_labels("mine.jsonl", [0, 1], text="xy")
    assert api.score("mine.jsonl", write_labels("labels.jsonl", [0, 0])).value == 0.5
    assert api.score("gold.jsonl", write_predictions(VALID)).value == 0.75
    write_labels("output.jsonl", [0, 0], **{field: [0, 1]})
    assert "swapped" in run_expecting_error(scorer, "score", "labels.jsonl", "output.jsonl")
    assert api.score("output.jsonl", "labels.jsonl").value == 1
    assert api.score("mine.jsonl", "output.jsonl", columns={"label": field}).value == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["score", "p.jsonl", "gold.jsonl", "--subtask", "b", "--subtask=c"],
        ["score", "-p", "p.jsonl", "--pred_file_path", "q.jsonl", "-g", "gold.jsonl"],
        ["table", "p.jsonl", "--gold", "gold.jsonl", "--intervals", "--no-intervals"],
        ["admin", "gold", "--out", "first", "--out", "second"],
    ],
)
def test_repeated_single_valued_option_is_rejected(arguments):
    assert "takes one value, but is given 2 times" in run_expecting_error(scorer, *arguments, status=2)


def test_repeatable_options_and_flags_may_repeat():
    write_labels("gold.jsonl", [0, 1, 1, 0], source="aabb", model="abab")
    arguments = ["score", write_predictions(VALID), "gold.jsonl", "--by", "source", "--by", "model", "--json"]
    assert list(run_as_json(scorer, *arguments)["slices"]) == ["source", "model"]


def test_invalid_gold_is_named():
    write_predictions(VALID)
    write_labels("gold.jsonl", [0, 1], id=[0, 0])
    assert "gold.jsonl is not a valid gold file" in run_expecting_error(scorer, "score", "pred.jsonl", "gold.jsonl")


def test_slices_and_scores():
    write_labels("gold.jsonl", [0, 1, 1, 0], source="aabb")
    write_labels("pred.jsonl", [0, 0, 1, 0], id=[3, 2, 1, 0], score=[0.4, 0.4, 0.9, 0.1])
    result = run_as_json(scorer, "score", "pred.jsonl", "gold.jsonl", "--by", "source")
    assert result["metrics"]["auroc"] == 0.875
    assert {name: part["metrics"]["accuracy"] for name, part in result["slices"]["source"].items()} == {
        "a": 1,
        "b": 0.5,
    }
    assert "no field" in run_expecting_error(scorer, "score", "pred.jsonl", "gold.jsonl", "--by", "colour")


def test_the_signature_follows_the_labels_and_not_the_texts():
    def compute_signature(*arguments, **columns):
        return api.score(write_predictions(VALID), write_labels("gold.jsonl", *arguments, **columns)).signature

    assert (
        compute_signature([0, 1, 1, 0])
        == compute_signature([0, 1, 1, 0], text="abcd")
        != compute_signature([0, 1, 1, 1])
    )


def test_official_flags_print_the_official_line():
    line = scorer("score", "-g", "gold.jsonl", "--pred_file_path", write_predictions(VALID)).stdout
    assert line == "macro-F1=0.73333\tmicro-F1=0.75000\taccuracy=0.75000\n"
    boundaries = ["-p", write_labels("p.jsonl", [10, 41]), "--gold_file_path", write_labels("g.jsonl", [10, 40])]
    assert scorer("score", *boundaries).stdout == "Mean Absolute Error=0.50000\n"
    assert scorer("validate", "--pred_files_path", "p.jsonl", "pred.jsonl").stdout.count(": valid") == 2


def test_scoring_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "scorer", "score", write_predictions(VALID), "gold.jsonl"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "msgspec" in imported
    assert not {"numpy", "pandas", "sklearn", "torch"} & set(imported)


@needs_real_data
def test_real_submissions_match_the_official_scorer():
    expected = read_jsonl(RESEARCH_DATA / "data" / "entry_scores.jsonl")
    assert len(expected) == 31
    for row in expected:
        actual = run_as_json(
            scorer, "score", RESEARCH_DATA / "data" / row.pop("pred"), RESEARCH_DATA / "data" / row.pop("gold")
        )
        assert {name: actual["metrics"][name] for name in row} == pytest.approx(row, abs=1e-8)
    verified = scorer("data", "verify", RESEARCH_DATA / "data" / "official", status=1)
    assert "subtaskC_dev.jsonl: valid" in verified.stdout and "subtaskC_dev.jsonl: unknown" not in verified.stderr


@needs_real_data
def test_listed_cases():
    for case in read_jsonl(RESEARCH_DATA / "cases" / "expected.jsonl"):
        files = RESEARCH_DATA / "cases" / case["pred"], RESEARCH_DATA / "cases" / case["gold"]
        if "refused" in case:
            assert "hint:" in run_expecting_error(scorer, "score", *files)
        else:
            (metric,) = case.keys() - {"pred", "gold", "why"}
            assert run_as_json(scorer, "score", *files)["metrics"][metric] == pytest.approx(case[metric])
