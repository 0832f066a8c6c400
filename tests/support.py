"""Helpers that run the commands and read and write small files."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner

from baselines.cli import main as baselines_main
from scorer.cli import main as scorer_main

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "scorer" / "data" / "sample"
# A directory that contains the research data in `data/`, and files from other tools in `cases/`.
RESEARCH_DATA = Path(os.environ.get("MGT_TEST_DATA", "MGT_TEST_DATA is not set")).resolve()
needs_real_data = pytest.mark.skipif(not (RESEARCH_DATA / "data").exists(), reason="MGT_TEST_DATA names no real data")


def _build_runner(main):
    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert status is None or result.exit_code == status, result.output
        return result

    return run


scorer, baselines = _build_runner(scorer_main), _build_runner(baselines_main)


def run_as_json(command, *arguments):
    return json.loads(command(*arguments, "--json").stdout)


def run_expecting_error(command, *arguments, status=1):
    result = command(*arguments, status=status)
    assert result.stdout == ""
    return result.stderr


def build_set_options(**settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def write_jsonl(path, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_labels(path, values, **columns):
    columns = {"id": range(len(values)), "label": values, **columns}
    return write_jsonl(path, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def find_program(*names):
    """Return the first of `names` that is installed. Without one, skip the test, or fail it under .ci/run."""
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    return (pytest.fail if os.environ.get("REQUIRE_TOOLS") else pytest.skip)(f"{names[0]} is not installed")


def run_git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout.strip()


@contextmanager
def run_mock_server():
    """Serve on loopback. Set `answer(path, body) -> (status, value[, headers])`; `requests` records each one."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            server.requests.append((self.path, self.headers, body))
            status, value, *headers = server.answer(self.path, body)
            self.send_response(status)
            for name, content in dict(*headers).items():
                self.send_header(name, content)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
