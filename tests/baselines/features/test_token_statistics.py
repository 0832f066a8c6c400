"""Token statistics, against a reference forward pass of each model."""

import shutil

import numpy as np
import pytest

from baselines import load, train
from tests.baselines.engine.helpers import DEV, TEXTS, TRAIN, TorchCallCounter, register_layer_hook, torch
from tests.support import baselines, build_set_options, run_expecting_error

transformers = pytest.importorskip("transformers")
from baselines.engine import hardware  # noqa: E402
from baselines.engine.logits import load_language_model  # noqa: E402
from baselines.features.token_statistics import TokenStatistic, extract_token_statistics  # noqa: E402

CONTINUOUS_COLUMNS = [column for column in TokenStatistic if column != TokenStatistic.RANK]
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"num_key_value_heads": 2, "vocab_size": 700, "initializer_range": 0.2, "pad_token_id": 0}
MAMBA = {"mamba_d_ssm": 32, "mamba_n_heads": 2, "mamba_d_state": 8, "mamba_chunk_size": 16}
GEMMA = SIZES | {"head_dim": 16, "final_logit_softcapping": 1.0}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
# Each transforms its logits differently. Two need their full forward pass: RoBERTa has an extra layer in its head, and
# Gemma 3 does not apply the soft cap in its configuration.
NONSTANDARD_HEADS = {
    "granite": SIZES | {"logits_scaling": 8.0},
    "cohere": SIZES | {"logit_scale": 0.25},
    "falcon_h1": SIZES | MAMBA | {"lm_head_multiplier": 0.1},
    "gemma2": GEMMA,
    "gemma3": {"text_config": GEMMA, "vision_config": VISION},
    "phi": SIZES,
    "roberta": SIZES | {"is_decoder": True},
}


def compute_reference_log_probabilities(directory, text):
    """Return the log-probabilities of the vocabulary at each position, and the observed token ids."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    ids = torch.tensor([tokenizer.bos_token_id, *tokenizer(text, add_special_tokens=False).input_ids])
    with torch.no_grad():
        logits = transformers.AutoModelForCausalLM.from_pretrained(directory)(ids[None], use_cache=False).logits
    return logits[0, :-1].double().log_softmax(1), ids[1:, None]


def compute_reference_statistics(directory, text):
    log_probabilities, observed = compute_reference_log_probabilities(directory, text)
    observed_log_probability = log_probabilities.gather(1, observed)
    entropy = -(log_probabilities.exp() * log_probabilities).sum(1)
    variance = (log_probabilities.exp() * log_probabilities**2).sum(1) - entropy**2
    return torch.stack(
        [
            observed_log_probability[:, 0],
            log_probabilities.amax(1),
            (log_probabilities > observed_log_probability).sum(1),
            entropy,
            variance,
        ],
        1,
    ).numpy()


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_token_statistics_match_a_reference_pass(get_tiny_model, name):
    actual = extract_token_statistics(["", *TEXTS], get_tiny_model(name), 200, "fp32")
    assert actual[0].shape == (0, 5)
    for text, statistics in zip(TEXTS[:3], actual[1:], strict=False):
        expected = compute_reference_statistics(get_tiny_model(name), text)
        assert np.allclose(statistics[:, CONTINUOUS_COLUMNS], expected[:, CONTINUOUS_COLUMNS], atol=1e-4)
        assert np.allclose(statistics[:, TokenStatistic.RANK], expected[:, TokenStatistic.RANK], atol=1)


@pytest.mark.parametrize("family", NONSTANDARD_HEADS)
def test_nonstandard_output_heads(get_tiny_model, family):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(family, **NONSTANDARD_HEADS[family])
    )
    if (bias := model.get_output_embeddings().bias) is not None:
        torch.nn.init.normal_(bias)
    model.save_pretrained("nonstandard")
    transformers.AutoTokenizer.from_pretrained(get_tiny_model("gpt2")).save_pretrained("nonstandard")
    expected = compute_reference_statistics("nonstandard", TEXTS[0])[:, CONTINUOUS_COLUMNS]
    for precision, tolerance in (("fp32", 1e-4), ("bf16", 0.03)):
        (actual,) = extract_token_statistics(TEXTS[:1], "nonstandard", 200, precision)
        assert np.abs(actual[:, CONTINUOUS_COLUMNS] - expected).mean(0).max() < tolerance
        states = load_language_model("nonstandard", precision).compute_states(
            torch.ones(1, 3, dtype=int, device=hardware.get_device())
        )
        assert states.shape[-1] == (700 if family in ("roberta", "gemma3") else 32)


def test_long_text_is_scored_in_windows(get_tiny_model):
    text = " ".join(TEXTS[:9])
    (full,), (truncated,) = (
        extract_token_statistics([text], get_tiny_model("gpt2"), length, "fp32") for length in (None, 100)
    )
    assert len(full) == len(transformers.AutoTokenizer.from_pretrained(get_tiny_model("gpt2"))(text).input_ids) > 256
    assert np.allclose(full[:100, CONTINUOUS_COLUMNS], truncated[:, CONTINUOUS_COLUMNS], atol=1e-4)


def test_bf16_keeps_token_statistics_when_logits_are_far_from_zero(get_tiny_model):
    directory = shutil.copytree(get_tiny_model("gpt2"), "gpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained(directory)
    with torch.no_grad():  # As in the real GPT-2, one dimension moves all the logits to about -100.
        model.lm_head.weight[:, 0] = -0.37 + model.lm_head.weight[:, 0] / 20
        model.transformer.ln_f.bias[0] = 270
    model.save_pretrained(directory)
    exact, rounded = (np.vstack(extract_token_statistics(TEXTS, directory, 50, name)) for name in ("fp32", "bf16"))
    assert np.abs(exact - rounded)[:, CONTINUOUS_COLUMNS].max() < 0.02
    assert abs((exact - rounded)[:, TokenStatistic.RANK].mean()) < 0.5


def test_gpu_uses_large_chunks(get_tiny_model, monkeypatch):
    extract_token_statistics(["Loads the model."], get_tiny_model("gpt2"), 32, "fp32")
    monkeypatch.setattr(hardware, "is_cpu", lambda: False)
    with TorchCallCounter() as calls:
        extract_token_statistics([f"{number} {TEXTS[0]}" for number in range(512)], get_tiny_model("gpt2"), 32, "fp32")
    assert calls.counts["cpu"] == 1 and calls.counts["amax"] == 512 * 32 / 4096


def test_cache_key_covers_model_content_and_settings(get_tiny_model, tmp_path):
    model = shutil.copytree(get_tiny_model("gpt2"), tmp_path / "gpt2")

    def runs_inference(name, **settings):
        calls = []
        with register_layer_hook(lambda *call: calls.append(1)):
            train(name, "a-mono", DEV, settings={"model": str(model), "precision": "fp32"} | settings)
        return bool(calls)

    assert [runs_inference("gltr-lr"), runs_inference("gltr-svm")] == [True, False]
    assert runs_inference("gltr-lr", max_length=20) and runs_inference("gltr-lr", precision="bf16")
    (model / "model.safetensors").touch()
    assert not runs_inference("gltr-lr")
    (model / "config.json").write_text((model / "config.json").read_text() + " ")
    assert runs_inference("gltr-lr")


def test_likelihood_statistics_follow_their_papers(get_tiny_model):
    names = get_tiny_model("gpt2"), get_tiny_model("distilgpt2")
    (scoring, observed), (sampling, _) = (compute_reference_log_probabilities(name, TEXTS[0]) for name in names)
    observed_log_probability, expected = scoring.gather(1, observed).sum(), (sampling.exp() * scoring).sum(1)
    variance = ((sampling.exp() * scoring**2).sum(1) - expected**2).sum()
    expected_statistics = {
        "fast-detectgpt": (observed_log_probability - expected.sum()) / variance.sqrt(),
        "binoculars": 1 - observed_log_probability / expected.sum(),
    }
    for name, statistic in expected_statistics.items():
        options = [
            "--subtask",
            "a-mono",
            "--model",
            ",".join(names),
            "--out",
            name,
            *build_set_options(precision="fp32"),
        ]
        baselines("train", name, *options)
        assert load(name).scores(TEXTS[:1])[0][1] == pytest.approx(statistic.sigmoid().item(), abs=1e-4)
    options = [
        "--subtask",
        "a-mono",
        "--train",
        TRAIN,
        "--model",
        f"{names[0]},{get_tiny_model('roberta')}",
        "--out",
        "model",
    ]
    assert "share a tokenizer" in run_expecting_error(baselines, "train", "binoculars", *options)


def test_llmixtic_reads_three_statistics_of_each_token_under_each_model(get_tiny_model):
    names = get_tiny_model("gpt2"), get_tiny_model("distilgpt2")
    settings = {"model": ",".join(names), "epochs": 1, "precision": "fp32"}
    detector = train("llmixtic", "a-mono", DEV, settings=settings).detector
    text = min(TEXTS, key=len)
    rows = np.hstack([compute_reference_statistics(name, text)[:, [0, 1, 3]] for name in names])
    assert np.allclose(detector.encode_texts([text])[0], rows, atol=1e-4)

    encoder = detector.network.head
    with torch.no_grad():
        states = encoder.layers[0](encoder.project(torch.tensor(rows, device=hardware.get_device()).float()[None]))
        expected = encoder.classify(states.mean(1)).softmax(1)[0].cpu()
    assert np.allclose(detector.predict([text, *TEXTS])[0], expected, atol=1e-4)
