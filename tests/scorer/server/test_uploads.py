"""Concurrent, repeated, interrupted and corrupt uploads."""

import gzip
import io
import json
import random
import time
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import psutil

from tests.scorer.server.server_fixtures import (
    PHASES,
    ServerProcess,
    build_predictions,
    create_competition,
    encode_csv,
    issue_token,
    list_runs,
    write_config,
)
from tests.support import read_jsonl, run_as_json, scorer, write_jsonl


def encode_in_every_format(rows):
    frame, files = pd.DataFrame(rows), {"p.csv": encode_csv(rows), "p.json": json.dumps(rows).encode()}
    files["p.jsonl"] = frame.to_json(orient="records", lines=True).encode()
    files["p.tsv"] = frame.to_csv(sep="\t").encode("utf-8-sig")
    files["p.jsonl.gz"] = gzip.compress(files["p.jsonl"], mtime=0)
    files["p.parquet"] = frame.to_parquet()
    workbook, archive = io.BytesIO(), io.BytesIO()
    frame.to_excel(workbook, index=False)
    with zipfile.ZipFile(archive, "w") as zip_file:
        zip_file.writestr(zipfile.ZipInfo("out/subtask_b.csv"), files["p.csv"], zipfile.ZIP_DEFLATED)
    return files | {"p.xlsx": workbook.getvalue(), "p.zip": archive.getvalue()}


def map_concurrently(job, items):
    with ThreadPoolExecutor(len(items)) as executor:
        return list(executor.map(job, items))


def test_same_predictions_in_any_format_are_stored_once(served):
    token = issue_token("owls")
    files = encode_in_every_format(build_predictions(wrong_rows=[3]))
    results = map_concurrently(lambda name: served.upload(token, files[name], name).json(), list(files))
    assert [result.get("run", result) for result in results] == ["run-1"] * len(files)
    assert Counter(result["repeated"] for result in results)[False] == 1
    # Going back to earlier predictions is a new submission, since the last one may be the one that counts.
    assert [served.upload(token, build_predictions(wrong_rows=rows)).json()["run"] for rows in ([4], [3])] == [
        "run-2",
        "run-3",
    ]
    assert served.upload(token, build_predictions(wrong_rows=[3])).json()["repeated"]


def test_concurrent_uploads_respect_limits_and_use_server_time(served):
    tokens = {team: issue_token(team) for team in ("owls", "larks")}
    jobs = [(team, index) for team in tokens for index in range(10)]
    before = datetime.now(UTC).replace(microsecond=0)
    forged_fields = {"submitted": "2020-01-01T00:00:00Z", "time": "2020-01-01T00:00:00Z", "team": "moles"}
    responses = map_concurrently(
        lambda job: served.upload(tokens[job[0]], build_predictions(wrong_rows=[job[1]]), **forged_fields), jobs
    )
    assert Counter(response.status for response in responses) == {200: 6, 422: 14}
    assert all("daily limit" in response.json()["error"] for response in responses if response.status == 422)
    board = run_as_json(scorer, "leaderboard")
    history = [attempt for standing in board["boards"][0]["standings"] for attempt in standing["history"]]
    assert (len(history), board["invalid"], len(list_runs("owls")), list_runs("moles")) == (6, [], 3, [])
    assert all(before <= datetime.fromisoformat(attempt["time"]) <= datetime.now(UTC) for attempt in history)


def test_acknowledged_submission_survives_killed_server(served):
    token = issue_token("owls")
    assert served.upload(token, build_predictions(wrong_rows=[1])).status == 200
    workers = psutil.Process(served.process.pid).children()
    served.process.kill()
    with ServerProcess() as restarted:
        assert restarted.get_standings() == {"owls": 0.95}
        assert restarted.upload(token, build_predictions(wrong_rows=[1])).json()["repeated"]
    _, alive = psutil.wait_procs(workers, timeout=1)
    assert [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE] == []


def test_admin_commands_apply_without_restart(served):
    token = issue_token("owls")
    served.upload(token, build_predictions(wrong_rows=[1]))
    write_config(PHASES.replace("daily_cap = 3", "closes = 2021-01-01T00:00:00Z"))
    assert "closed" in served.upload(token, build_predictions()).json()["error"]
    scorer("admin", "extend", "owls", "--until", "2100-01-01", "--phase", "dev")
    assert served.upload(token, build_predictions()).status == 200
    scorer("admin", "rename", "owls", "larks")
    assert (served.request("/api/team", token).json()["team"], served.get_standings()) == ("larks", {"larks": 1.0})
    scorer("admin", "withdraw", "larks", "run-2")
    assert served.get_standings() == {"larks": 0.95}
    issue_token("larks")
    assert served.request("/api/team", token).status == 401

    write_jsonl("../labelled/subtaskB_dev.jsonl", read_jsonl("../labelled/subtaskB_dev.jsonl")[:-1])
    scorer("admin", "correct", "--gold", "../labelled")
    assert served.get_standings() == {"larks": 18 / 19}
    assert served.upload(issue_token("larks"), build_predictions(wrong_rows=[3, 4])[:-1]).status == 200

    token, config = issue_token("larks"), Path("competition.toml").read_text()
    Path("competition.toml").write_text(config + "invalid syntax")
    assert (served.upload(token, build_predictions()).status, served.request("/sign-in").status) == (503, 200)
    assert served.get_standings()["larks"] == 18 / 19 and "competition.toml" in served.log_path.read_text()
    Path("competition.toml").write_text(config)
    assert served.upload(token, build_predictions(wrong_rows=[2])).status == 200


def corrupt_bytes(content, rng):
    start = rng.randrange(len(content))
    end = rng.choice([start, start + 1, start + 9, len(content)])
    filler = rng.choice([b"", b"\0", b"\xff\xfe", b'"', b"\n", b"[" * 5000, b"9" * 5000, b"\\ud800", rng.randbytes(4)])
    return content[:start] + filler + content[end:]


def test_corrupt_files_and_fields_never_cause_server_error_or_invalid_run(served):
    write_config(PHASES.replace("daily_cap = 3", ""))
    tokens = [issue_token(f"team-{index}") for index in range(4)]
    rng, files = random.Random(0), encode_in_every_format(build_predictions())
    unusual_values = [
        "",
        "../../x",
        "C:\\a\\b.csv",
        "\0",
        "字" * 600,
        "<script>",
        "javascript:1",
        "=1",
        ".",
        "a.zip",
        "test",
        "%",
    ]
    statuses = Counter()
    for index in range(320):
        name, content = rng.choice(list(files.items()))
        fields = {}
        if index % 4:
            content = corrupt_bytes(content, rng)
        else:
            fields = {
                rng.choice(["name", "subtask", "phase", "split", "description", "link", "column"]): rng.choice(
                    unusual_values
                )
            }
        response = served.upload(tokens[index // 80], content, **{"name": name, **fields})
        assert response.status in (200, 422), (name, content, fields, response.data)
        statuses[response.status] += 1
    assert min(statuses[200], statuses[422]) > 20
    board = run_as_json(scorer, "leaderboard")
    assert (len(board["boards"][0]["standings"]), board["invalid"]) == (4, [])


def test_memory_limit_stops_one_upload_and_not_others(served):
    long_line = gzip.compress(b'{"id": "' + b"a" * 15_000_000 + b'", "label": 1}\n', 1)
    owls, larks = issue_token("owls"), issue_token("larks")
    oversized, valid = map_concurrently(
        lambda job: served.upload(*job), [(owls, long_line * 60, "p.jsonl.gz"), (larks, build_predictions())]
    )
    assert "more than 400 MB of memory" in oversized.json()["error"] and valid.status == 200
    assert served.upload(owls, build_predictions()).status == 200


def test_malformed_request_is_rejected_in_json(served):
    token = issue_token("owls")
    assert "no file" in served.request("/api/entries", token, {"description": "forgot it"}).json()["error"]
    assert served.request("/api/entries", token, [("file", ("p.csv", b"1"))] * 200).status == 413
    for size in (64 * 2**20, 70 * 2**20):  # Flask rejects the first, and Waitress the second.
        response = served.upload(token, bytes(size))
        assert response.status == 413 and "64 MiB" in response.json()["error"]
    assert served.request("/api/finals", token, {"run": "run-1"}).status == 400
    for content_type in ("multipart/form-data", "multipart/form-data; boundary=x", "text/csv"):
        assert served.request("/api/entries", token, method="POST", Content_Type=content_type).status == 422
    assert list_runs("owls") == []


def test_killed_server_leaves_no_plain_upload_on_disk(tmp_path):
    create_competition()
    token, marker = issue_token("owls"), b"only-in-the-upload"
    content = b"id,label\n" + (marker + b",1\n") * 40_000  # Above the size that the server keeps in memory.
    (temporary_directory := tmp_path / "tmp").mkdir()
    with ServerProcess(TMPDIR=str(temporary_directory)) as served, ThreadPoolExecutor(1) as executor:
        assert served.upload(token, content, phase="test").status == 422
        server = psutil.Process(served.process.pid)
        workers = server.children()
        for worker in workers:
            worker.suspend()
        try:
            upload = executor.submit(served.upload, token, content, phase="test")
            time.sleep(1)
            assert not upload.done()  # It waits for its suspended parser.
        finally:
            for process in (server, *workers):
                process.kill()
        assert upload.exception()
    assert [path for path in tmp_path.rglob("*") if path.is_file() and marker in path.read_bytes()] == []
    assert list(temporary_directory.iterdir()) == []
