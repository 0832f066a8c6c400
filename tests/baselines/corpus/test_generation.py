"""`corpus generate`, with OpenAI's client against a mock server on loopback, and with tiny local models."""

import os
import shutil
from pathlib import Path

import pytest

from baselines.corpus.generation.endpoint import EndpointGenerator
from baselines.corpus.generation.runner import open_completion_cache
from tests.support import ROOT, baselines, read_jsonl, run_expecting_error, run_mock_server, write_labels

ESSAY_COUNT = 6


@pytest.fixture(autouse=True)
def prepare_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or "OPENAI" in name:
            monkeypatch.delenv(name)
    write_essays(ESSAY_COUNT)


def write_essays(count):
    Path("essays").mkdir(exist_ok=True)
    for number in range(count):
        Path(f"essays/{number}.txt").write_text(f"Essay{number}  has\ntwo spaces, and then " + "more words " * 10)


def build_command(endpoint, *options, subtask="a-mono"):
    arguments = ["essays", "--subtask", subtask, "--model", "m", "--endpoint", endpoint, "--out", "pairs.jsonl"]
    return ["corpus", "generate", *arguments, *options]


def build_completion(content="A reply.", finish_reason="stop", **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"content": content, **message}}
    return 200, {"choices": [choice]}


def build_error(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


def get_prompt(body):
    return body["messages"][0]["content"]


def read_machine_texts():
    return [row["machine_text"] for row in read_jsonl("pairs.jsonl")]


def test_interrupted_run_resumes_without_repeating_requests_and_labels_the_boundary(server, monkeypatch):
    billed_prompts = []

    def handle_request(path, body):
        if "Essay3" in get_prompt(body) and is_out_of_credit:
            return build_error(402, "out of credit")
        billed_prompts.append(get_prompt(body))
        echo = get_prompt(body).partition("\n\n")[2]
        return build_completion(f"{echo} MACHINE goes on.")

    server.answer, is_out_of_credit = handle_request, True
    monkeypatch.setenv("OPENAI_API_KEY", "secret\n")
    command = build_command(f"{server.url}/v1", subtask="c")
    assert "out of credit" in run_expecting_error(baselines, *command) and not Path("pairs.jsonl").exists()
    is_out_of_credit = False
    baselines(*command)
    assert len(billed_prompts) == len(set(billed_prompts)) == ESSAY_COUNT
    sent = {(path, headers["Authorization"]) for path, headers, _ in server.requests}
    assert sent == {("/v1/chat/completions", "Bearer secret")}
    rows = read_jsonl("pairs.jsonl")
    assert len(rows) == ESSAY_COUNT and len({row["label"] for row in rows}) > 2
    assert all(row["text"].split(" ")[row["label"] :] == ["MACHINE", "goes", "on."] for row in rows)


def test_completion_cache_of_format_2_is_read(monkeypatch):
    shutil.copytree(ROOT / "tests" / "stored" / "format-2" / "research", "cache")
    monkeypatch.setenv("BASELINES_CACHE", "cache")
    endpoint = EndpointGenerator("http://127.0.0.1:8000/v1", "m", max_tokens=None, temperature=None, seed=0, parallel=4)
    with open_completion_cache(endpoint.get_cache_key()) as cache:
        assert cache.get("A prompt.") == "A paid reply."


def test_reasoning_model_receives_no_parameter_that_it_rejects(server):
    def handle_request(path, body):
        if "max_tokens" in body:
            return build_error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.", param="max_tokens")
        if body.get("temperature", 1) != 1:
            return build_error(400, "'temperature' does not support this value.", param="temperature")
        return build_completion()

    server.answer = handle_request
    baselines(*build_command(server.url))
    baselines(*build_command(server.url, "--max-tokens", 4000))
    assert len(server.requests) == 2 * ESSAY_COUNT and server.requests[-1][2]["max_completion_tokens"] == 4000
    assert "rejects --temperature 0.5" in run_expecting_error(
        baselines, *build_command(server.url, "--temperature", 0.5)
    )
    assert len(server.requests) == 2 * ESSAY_COUNT + 1


def test_legacy_token_limit_parameter_is_used_when_the_server_rejects_the_new_one(server):
    rejection = build_error(422, "Extra inputs are not permitted: max_completion_tokens")
    server.answer = lambda path, body: rejection if "max_completion_tokens" in body else build_completion()
    baselines(*build_command(server.url, "--max-tokens", 300))
    assert [body.get("max_tokens") for _, _, body in server.requests] == [None] + [300] * ESSAY_COUNT


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (build_error(400, "The prompt was filtered.", code="content_filter"), "The prompt was filtered"),
        (build_completion("It began well", "content_filter"), "1 refused"),
        (build_completion(None, refusal="I cannot help."), "1 refused"),
        (build_completion("One sentence. And half of", "length"), "1 truncated"),
        (build_completion("<think>Let me see"), "1 empty"),
        (build_completion(" \n"), "1 empty"),
        ((200, {"choices": []}), "1 empty"),
    ],
)
def test_failed_completion_is_dropped_and_retried_by_the_next_run(server, response, reason):
    server.answer = lambda path, body: response if "Essay2" in get_prompt(body) else build_completion()
    assert reason in baselines(*build_command(server.url)).stderr
    assert read_machine_texts() == ["A reply."] * (ESSAY_COUNT - 1)
    assert reason in baselines(*build_command(server.url)).stderr
    server.answer = lambda path, body: build_completion()
    assert "dropped" not in baselines(*build_command(server.url)).stderr
    assert len(read_machine_texts()) == ESSAY_COUNT and len(server.requests) == ESSAY_COUNT + 2


@pytest.mark.parametrize(
    "content",
    [
        "<think>\nThe user wants an essay.\n</think>\n\nA reply.",
        "The template opened this block.</think>A reply.",
        [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "A reply."}],
    ],
)
def test_reasoning_is_stripped_from_a_completion(server, content):
    server.answer = lambda path, body: build_completion(content)
    baselines(*build_command(server.url))
    assert set(read_machine_texts()) == {"A reply."}


def test_run_stops_early_when_every_completion_fails(server):
    write_essays(60)
    server.answer = lambda path, body: build_completion("", "length")
    assert "--max-tokens" in run_expecting_error(baselines, *build_command(server.url))
    assert len(server.requests) < 30


def test_fractional_retry_after_is_honoured(server):
    rate_limit_responses = [(*build_error(429, "Slow down."), {"Retry-After": "0.05"})]
    server.answer = lambda path, body: rate_limit_responses.pop() if rate_limit_responses else build_completion()
    baselines(*build_command(server.url))
    assert len(read_machine_texts()) == ESSAY_COUNT


def test_azure_url_keeps_its_api_version(server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure")
    server.answer = lambda path, body: build_completion()
    url_path = "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    baselines(*build_command(server.url + url_path))
    assert {(path, headers["api-key"]) for path, headers, _ in server.requests} == {(url_path, "azure")}


def test_proxy_variable_is_honoured(server, monkeypatch):
    with run_mock_server() as proxy:
        proxy.answer = lambda path, body: build_completion()
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        baselines(*build_command(server.url))
    assert {path for path, _, _ in proxy.requests} == {f"{server.url}/chat/completions"} and not server.requests


def test_redirects_are_not_followed(server):
    with run_mock_server() as redirect_target:
        redirect_target.answer = lambda path, body: build_completion()
        server.answer = lambda path, body: (307, {}, {"Location": redirect_target.url})
        assert "HTTP 307" in run_expecting_error(baselines, *build_command(server.url))
    assert not redirect_target.requests


def test_csv_input_counts_as_human_and_csv_output_escapes_formulas(server):
    server.answer = lambda path, body: build_completion("=A reply.")
    Path("class_essays.csv").write_text("Essay\n" + "".join(f"Essay {number}.\n" for number in range(8)))
    options = ["--subtask", "a-mono", "--model", "m", "--endpoint", server.url, "--column", "text=Essay"]
    for _ in range(2):
        baselines("corpus", "generate", "class_essays.csv", *options, "--out", "pairs.csv")
    assert Path("pairs.csv").read_text().count("'=A reply.") == len(server.requests) == 8


def test_invalid_arguments_are_rejected_before_any_request(server):
    assert "absolute URL" in run_expecting_error(baselines, *build_command("v1"), status=2)
    Path("prompts.toml").write_text('counterpart = ["Write on {topic}."]')
    assert 'unknown placeholder "topic"' in run_expecting_error(
        baselines, *build_command(server.url, "--templates", "prompts.toml")
    )
    write_labels("pairs.jsonl", [0], text=["Somebody's gold."])
    assert "--force" in run_expecting_error(baselines, *build_command(server.url))
    assert not server.requests


def test_truncated_output_is_trimmed_for_a_base_model_and_dropped_for_a_chat_model(get_tiny_model):
    command = ["corpus", "generate", "essays", "--subtask", "a", "--max-tokens", 8, "--out", "pairs.jsonl"]
    baselines(*command, "--model", get_tiny_model("llama"))
    rows = read_jsonl("pairs.jsonl")
    assert len(rows) == ESSAY_COUNT and all(
        row["machine_text"] and row["human_text"][:6] in row["prompt"] for row in rows
    )
    shutil.copytree(get_tiny_model("llama"), "chat")
    Path("chat/chat_template.jinja").write_text("{{ messages[0].content }}")
    assert "truncated" in run_expecting_error(baselines, *command, "--model", "chat", "--temperature", 0)
