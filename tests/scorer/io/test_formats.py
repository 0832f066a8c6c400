"""Every format gives the result of the same rows in JSON Lines."""

import csv
import gzip
import json
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from scorer.checks.inputs import load_aligned_inputs
from scorer.checks.schema import check_reference, read_predictions
from scorer.io.records import read_batches, read_table, write_rows
from scorer.io.sources import Source
from tests.memory import measure_peak_memory
from tests.support import run_as_json, run_expecting_error, scorer, write_labels

FIELDS = ["id", "text", "label", "score"]
ROWS = [
    {"id": "007", "text": 'He said, "no";\r\nthen\tleft.', "label": 0, "score": 0.25},
    {"id": 7, "text": "=1+1", "label": 1, "score": -1e-05},
    {"id": "-a", "text": "007", "label": 1, "score": 3},
    {"id": "1.10", "text": " 机器 _x000D_ ", "label": 0, "score": 0.5},
    {"id": 2**60 + 1, "text": "x", "label": 0, "score": 0},
    {"id": "NA", "text": "", "label": 0, "score": 0.1 + 0.2},
]
SUFFIXES = [".jsonl", ".csv", ".tsv", ".xlsx", ".parquet", ".json", ".csv.gz", ".parquet.gz"]
reuse_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read_rows(path, fields=FIELDS):
    return check_reference(read_table(path, fields), "test").table.to_rows()


def write_content(content, name="pred.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def write_workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save("pred.xlsx")
    return "pred.xlsx"


@pytest.fixture(autouse=True)
def gold(isolate_environment):
    write_labels("gold.jsonl", [0, 1, 1, 0])


def get_accuracy(pred, *options):
    return run_as_json(scorer, "score", pred, "gold.jsonl", *options)["metrics"]["accuracy"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_we_write_reads_back_under_any_name(suffix):
    write_rows(Path("rows" + suffix), iter(ROWS))
    expected = [{**row, "score": pytest.approx(row["score"], rel=1e-15)} for row in ROWS]
    assert read_rows(Path("rows" + suffix).rename("download")) == expected


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame.to_csv("rows"),
        lambda frame: frame.to_csv("rows", sep=";", decimal=",", encoding="utf-8-sig", index=False),
        lambda frame: frame.set_index("id").to_csv("rows", sep="\t", quoting=csv.QUOTE_ALL),
        lambda frame: frame.rename(columns=str.upper).to_csv("rows", sep="|"),
        lambda frame: frame.set_index("id").to_parquet("rows"),
        lambda frame: frame.astype({"label": "category"}).to_parquet("rows"),
        lambda frame: frame.to_json("rows", orient="records", indent=2, double_precision=15),
        lambda frame: frame.to_json("rows", double_precision=15),
        lambda frame: frame.to_json("rows", indent=2, double_precision=15),
        lambda frame: frame.set_index("id").to_json("rows", orient="index", double_precision=15),
    ],
)
def test_what_pandas_writes(save):
    save(pd.DataFrame(ROWS[:4]).astype({"id": str}))
    assert read_rows("rows") == ROWS[:4]


@pytest.mark.parametrize(
    "content",
    [
        "id,label\r0,0\r1,1\r2,0\r3,0",
        "sep=;\nid;label\n0;0\n1;1\n2;0\n3;0\n",
        '[Draft] Results, "final" run\n\n ID , Label \n0, 0\n,\n\n1, 1\n2, 0\n3, 0\n , \n',
        "label,id,,\nhuman,0.0,,\nMachine,1.0,,\n0.0,2,,\n0,3\n",
        '"id", "label"\n"0", "0"\n"1", "1"\n"2", "0"\n"3", "0"\n',
        "id;label\n0;0,0\n1;1,0\n2;0,0\n3;0,0\n",
        '[{"ID": 0, "Label": 0, "loss": NaN}, {"ID": 1, "Label": 1}, {"ID": 2, "Label": 0}, {"ID": 3, "Label": 0}]',
        '{"id": [3, 2, 1, 0], "label": [0, 0, 1, 0]}',
        '\ufeff{\r\n \r\n "id": [0, 1, 2, 3],\r\n "Label": [0, 1, 0, 0]\r\n}\r\n',
        '{"1": 1, "0": 0, "2": "human", "3": 0}\n',
        '{"1": [0.1, 0.9], "0": [0.7, 0.3],\n "2": [1, 0], "3": [0.6, 0.4]}',
    ],
)
def test_tables_as_people_save_them(content):
    assert get_accuracy(write_content(content)) == 0.75
    assert "75.00%" in scorer("score", "-", "gold.jsonl", stdin=content).stdout


@pytest.mark.parametrize(
    ("cells", "scores"),
    [
        (["0,250", "1,250", "\N{MINUS SIGN}3", "\uff11.5"], [0.25, 1.25, -3, 1.5]),
        (["250", "1,250", "3", "4"], None),
        (["0.5", "#N/A", "3", "4"], None),
    ],
)
def test_scores_that_were_saved_as_text(cells, scores):
    rows = [{"id": number, "label": 0, "score": cell} for number, cell in enumerate(cells)]
    for name in ("pred.csv", "pred.jsonl"):
        write_rows(Path(name), rows)
        (actual,) = load_aligned_inputs([name], "gold.jsonl").predictions
        assert actual.scores == scores
        assert scores or cells[1] in actual.warnings[0]


def test_json_object_of_scores_by_id():
    path = write_content('{"1": "0.9", "0": 0, "2": "0.3", "3": "0.4"}', "scores.json")
    assert load_aligned_inputs([path], "gold.jsonl", allow_scores_only=True).predictions[0].scores == [0, 0.9, 0.3, 0.4]
    write_content('{"0": 0.1, "1": Infinity, "2": 0.3, "3": 0.4}', path)
    assert "row 2: Infinity" in run_expecting_error(scorer, "score", path, "gold.jsonl")


def test_a_workbook_with_a_title_and_a_sheet_of_notes():
    table = [["Essay labels"], [], [None, "ID", "Label"], [None, 0, 0], [None, "1", 1.0], [], [None, 2, 0], [0, 3, "0"]]
    assert get_accuracy(write_workbook([["Notes"]], table)) == 0.75
    with zipfile.ZipFile("upload.zip", "w") as archive:
        archive.write("pred.xlsx")
    assert get_accuracy("upload.zip") == 0.75
    assert "several sheets" in run_expecting_error(scorer, "score", write_workbook(table, table), "gold.jsonl")
    assert "row 4: 7" in run_expecting_error(
        scorer, "score", write_workbook([[], ["id", "label"], [0, 0], [1, 7]]), "gold.jsonl"
    )


@pytest.mark.parametrize(
    ("content", "expected_parts"),
    [
        ('Title\nid,note,label\n0,"two\nlines",0\n\n1,,7\n', ["row 5: 7"]),
        ("id,label\n0,0\n0,1\n", ["row 3: id 0, first on row 2"]),
        ("id,label\n0,0\n,1\n2,\n", ['no "id"', "row 3", "row 4: null"]),
        ("id,guess\n0,0\n", ['no "label"', '["id", "guess"]', "--column label=NAME"]),
        ("label\n0\n1\n0\n0\n", ['no "id"']),
        ("0,0\n1,1\n", ['no "label"', '["0", "0"]']),
        ("id,label,label\n0,0,1\n", ['two columns named "label"']),
        ("id,label\n0,0,7\n", ["more cells than the header", "row 2"]),
        ('id,label,note\n0,0,\n1,1,"open\n2,0,\n3,0,\n', ["broken quoting", "row 3"]),
        ("id,label\n0,0.93\n", ["row 2: 0.93", "--column score=NAME"]),
        ("id,label\n", ["no rows"]),
        ("id,label,note\n0,0,\n1,1,café\n".encode("cp1252"), ["not UTF-8", "row 3"]),
        ("id\tlabel\n0\t0\n".encode("utf-16"), ["not UTF-8"]),
        (b'{"id": 0, "label": 0}\n{"id": 1, "label": 1, "note": "caf\xe9"}\n', ["not UTF-8", "line 2"]),
        ('[{"id": 0, "label": 0},\n {"id": 1, "label": 9}]', ["row 2: 9"]),
        ('[{"id": 0, "label": 0},\n {"id": 1', ["not valid JSON", "line 2"]),
        ('{"0": 0.1, "1": 0.9, "2": 0.3, "3": 0.4, "1": 0.2}', ["repeated key", '"1"']),
        ('{"id": [0, 1], "label": [0]}', ["differ in length"]),
        ('{"id": [0, 1], "guess": [0, 1]}', ['no "label"', '["id", "guess"]']),
        ('{\n"id": [0, 1],\n"label": [0, 1', ["not valid JSON", "line 3"]),
        ('{"id": 0, "label": 0\n{"id": 1, "label": 1}\n', ["not JSON Lines", "line 1"]),
        ("[0, 1, 0, 0]", ["not an object", "row 1"]),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", ["Git LFS pointer"]),
        ("<!DOCTYPE html>\n<html>", ["web page"]),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", ["save it as .xlsx"]),
        (b"PAR1 cut short", ["as Parquet"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_errors_name_the_row(content, expected_parts):
    message = run_expecting_error(scorer, "score", write_content(content), "gold.jsonl")
    assert [part for part in expected_parts if part not in message] == []


def test_spreadsheets_get_no_formula():
    rows = [{"id": "=HYPERLINK(1)", "label": -1, "probs": [0.5, 0.5]}, {"id": "'@a", "label": 0, "probs": [1, 0]}]
    write_rows(Path("out.csv"), rows)
    assert Path("out.csv").read_text().splitlines()[1] == '\'=HYPERLINK(1),-1,"[0.5, 0.5]"'
    write_rows(Path("out.xlsx"), rows)
    assert openpyxl.load_workbook("out.xlsx").active["A2"].data_type == "s"
    assert read_rows("out.csv", list(rows[0])) == read_rows("out.xlsx", list(rows[0])) == rows


@pytest.mark.parametrize("rows", [[], ROWS])
def test_json_output_is_one_json_value(rows):
    write_rows(Path("out.json"), iter(rows))
    assert json.loads(Path("out.json").read_text()) == rows


def test_a_key_that_only_a_later_row_has_gets_its_column():
    write_rows(Path("out.csv"), iter([{"id": 0}, {"id": 1, "reason": "short"}]))
    assert Path("out.csv").read_text().split() == ["id,reason", "0,", "1,short"]


texts = st.text(st.sampled_from("ab 1,;|\t\r\n\"'=-_x0é\x0b\u2028"), max_size=8)


@reuse_fixtures
@given(st.lists(texts, min_size=1, max_size=4), st.sampled_from(SUFFIXES[:6]))
def test_any_text_comes_back(written, suffix):
    rows = [{"id": number, "text": text} for number, text in enumerate(written)]
    write_rows(Path("rows" + suffix), rows)
    assert read_rows("rows" + suffix, ["id", "text"]) == rows


def test_a_long_text_is_read_without_changing_the_csv_module():
    limit = csv.field_size_limit()
    write_rows(Path("rows.csv"), [{"id": 0, "text": "word\n" * limit}])
    assert len(read_rows("rows.csv", ["id", "text"])[0]["text"]) == 5 * limit
    assert csv.field_size_limit() == limit


@settings(reuse_fixtures, max_examples=200)
@given(st.sampled_from(SUFFIXES), st.integers(0, 6000), st.binary(max_size=4), st.integers(0, 4))
def test_corrupt_file_in_any_format_never_raises(suffix, offset, noise, cut):
    valid_path = Path("sound" + suffix)
    if not valid_path.exists():
        rows = [{"id": number, "label": 0, "score": 0.5} for number in range(4)]
        write_rows(valid_path, rows)
    content = valid_path.read_bytes()
    offset %= len(content)
    damaged = write_content(content[:offset] + noise + content[offset + cut :], "pred" + suffix)
    result = scorer("score", damaged, "gold.jsonl", status=None)
    assert ("4 rows" in result.stdout) if result.exit_code == 0 else result.stderr.startswith("Error: ")


numbers = st.sampled_from(["0", "1", "25", "-3", "2.0", "1e2", '"4"', "007", "1 2", "", "null", "9" * 25])
forms = st.sampled_from(
    ['{"id": %s, "label": %s}'] * 4
    + ['{"label": %s, "id": %s}', '{"id": %s, "label2": %s}', '{"id":%s,"label":%s}', '{"id": %s, "label": %s}1']
)


@settings(max_examples=300)
@given(st.sampled_from([6, -6]), st.lists(st.tuples(forms, numbers, numbers), min_size=1, max_size=2))
@example(-6, [('{"id": %s, "label": %s}', "1", "-3")])
@example(6, [('{"id": %s, "label2": %s}', "1", "1")])
@example(6, [('{"id": %s, "label2": %s}', "0", "")])
@example(6, [('{"id": %s, "label": %s}1', "0", "")])
@example(6, [('7{"id": %s, "label": %s}', "", "1")])
def test_block_decoder_agrees_with_the_json_module(first_label, later):
    lines = [json.dumps({"id": 5, "label": first_label}), *(form % (row_id, label) for form, row_id, label in later)]
    table = read_table(Source.from_bytes("rows", "\n".join([*lines, ""]).encode()), ["id", "label"])
    try:
        expected = [{"id": row["id"], "label": row["label"]} for row in map(json.loads, lines)]
    except ValueError, KeyError:
        assert table.issues
    else:
        assert table.to_rows() == expected and not table.issues


@pytest.mark.parametrize("form", [b'{"id": 0, "label": [%b]}', b'{"id": 0, "label": 0, "x": [%b], "y": NaN}', b"[%b]"])
@pytest.mark.parametrize("lists_in_a_line", [1000, 1_000_000])
def test_lines_of_empty_lists_take_little_memory(form, lists_in_a_line):
    line = form % b",".join([b"[]"] * lists_in_a_line) + b"\n"
    lines = 2 if lists_in_a_line > 1000 else 400
    source = Source.from_bytes("entry", b'{"id": 1, "label": 0}\n' + line * lines)
    # Built as Python lists, they would take 20 times the size of the file.
    assert measure_peak_memory(lambda: read_predictions(source)) < 4 * source.size


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_batches_hold_a_few_texts_at_a_time(suffix):
    write_rows(Path("rows" + suffix), ({"id": number, "text": f"{number} " * 400} for number in range(10_000)))
    counted = []
    peak = measure_peak_memory(lambda: counted.extend(map(len, read_batches("rows" + suffix, ["id", "text"]))))
    assert sum(counted) == 10_000 and peak < 10 * 2**20


def test_decompression_bombs_are_rejected():
    pq.write_table(pa.table({"label": pa.repeat(0, 5_000_001)}), "many.parquet")
    assert "5,000,000" in run_expecting_error(scorer, "validate", "many.parquet")
    repeated = pa.DictionaryArray.from_arrays([0] * 5000, ["x" * 2**18])
    pq.write_table(pa.table({"id": repeated, "label": [0] * 5000}), "repeated.parquet", store_schema=False)
    assert "1 GiB" in run_expecting_error(scorer, "validate", "repeated.parquet")
    assert pa.default_memory_pool().max_memory() < 2**29
    with zipfile.ZipFile(
        write_workbook([["id", "label"], [0, 0]]), "a", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("xl/padding.xml", bytes(2**28))
    assert "256 MiB" in run_expecting_error(scorer, "validate", "pred.xlsx")
    one_row = b"id,label\n" + (b'"\n"' + b"," * 2**16) * 300
    assert "a row over the limit" in run_expecting_error(scorer, "validate", write_content(gzip.compress(one_row, 1)))
    assert "over the limit" in run_expecting_error(
        scorer, "validate", write_content(gzip.compress(b"id,label\n" + b"0" * 2**25, 1))
    )


def test_every_column_is_read_on_request():
    write_content(",essay id,text,grade\n0,a,Hello,B\n", "class.csv")
    assert read_table("class.csv", ["text"], ["id"], every_column=True).to_rows() == [
        {"text": "Hello", "id": 0, "essay id": "a", "grade": "B"}
    ]


def test_json_array_under_one_key():
    rows = [{"id": 0, "label": 1}, {"id": 1, "label": 0}]
    Path("pred.json").write_text(json.dumps({"system": "mine", "predictions": rows}))
    assert run_as_json(scorer, "score", "pred.json", write_labels("gold.jsonl", [1, 1]))["metrics"]["accuracy"] == 0.5


def test_pandas_json_keeps_its_index():
    Path("pred.json").write_text('{"label": {"1": 0, "0": 1}}')
    arguments = "score", "pred.json", write_labels("gold.jsonl", [1, 0])
    assert "__index_level_0__" in run_expecting_error(scorer, *arguments)
    assert run_as_json(scorer, *arguments, "--column", "id=__index_level_0__")["metrics"]["accuracy"] == 1
