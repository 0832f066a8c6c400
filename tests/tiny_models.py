"""Tiny random models of the real architectures, with tokenizers of the real kinds trained on the sample."""

import torch
import transformers as t
from tokenizers.models import Unigram, WordPiece

from tests.support import SAMPLE, read_jsonl

_BERT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
_LONG = _BERT | {"max_position_embeddings": 130, "type_vocab_size": 1}
_GPT = {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 256}
_RELATIVE = {"relative_attention": True, "position_biased_input": False, "max_position_embeddings": 128}
ARCHITECTURES = {
    "roberta": (t.RobertaTokenizer, t.RobertaConfig, _LONG),
    "xlm-roberta": (t.XLMRobertaTokenizer, t.XLMRobertaConfig, _LONG),
    "longformer": (t.RobertaTokenizer, t.LongformerConfig, _LONG | {"attention_window": 16}),
    "electra": (t.BertTokenizer, t.ElectraConfig, _BERT | {"embedding_size": 16}),
    "distilbert": (t.BertTokenizer, t.DistilBertConfig, {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64}),
    "bert": (t.BertTokenizer, t.BertConfig, _BERT),
    "deberta-v3": (t.DebertaV2Tokenizer, t.DebertaV2Config, _BERT | _RELATIVE),
    "deberta": (t.DebertaTokenizer, t.DebertaConfig, _BERT | _RELATIVE),
    "modernbert": (t.RobertaTokenizer, t.ModernBertConfig, _BERT | {"local_attention": 16}),
    "xlnet": (t.XLNetTokenizer, t.XLNetConfig, {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 64}),
    "bigbird": (t.BigBirdTokenizer, t.BigBirdConfig, _BERT | {"block_size": 4, "num_random_blocks": 1}),
    "t5": (t.T5Tokenizer, t.T5Config, {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}),
    "gpt2": (t.GPT2Tokenizer, t.GPT2Config, _GPT),
    "distilgpt2": (t.GPT2Tokenizer, t.GPT2Config, _GPT | {"n_layer": 1}),
    "llama": (t.GPT2Tokenizer, t.LlamaConfig, _BERT),
}


def get_architecture(hub_id):
    name = hub_id.lower().replace("minilm", "bert").replace("smollm2", "llama")
    ambiguous_names = (
        "modernbert",
        "bigbird",
        "xlm-roberta",
        "distilgpt2",
        "deberta-v3",
        "deberta",
        "distilbert",
        "roberta",
    )
    return next(kind for kind in (*ambiguous_names, *ARCHITECTURES) if kind in name)


def make_deterministic(backend, texts):
    """The Unigram and WordPiece trainers break ties differently in each run, which would give each run other models."""
    special_tokens = [token.content for _, token in sorted(backend.get_added_tokens_decoder().items())]
    learned_pieces = sorted(set(backend.get_vocab()) - set(special_tokens))
    if isinstance(backend.model, Unigram):
        scored = [(piece, -1.0) for piece in special_tokens + learned_pieces]
        unknown_id = next(index for index, token in enumerate(special_tokens) if "unk" in token.lower())
        backend.model = Unigram(scored, unknown_id)
    elif isinstance(backend.model, WordPiece):
        normalised = backend.normalizer.normalize_str(" ".join(texts))
        words = {word for word, _ in backend.pre_tokenizer.pre_tokenize_str(normalised)}
        letters = {piece for piece in learned_pieces if len(piece.removeprefix("##")) == 1}
        backend.model = WordPiece(
            {piece: index for index, piece in enumerate(special_tokens + sorted(letters | words))}
        )


def create_tiny_model(name, directory):
    tokenizer_class, config_class, sizes = ARCHITECTURES[name]
    rows = read_jsonl(SAMPLE / "subtaskA_train_multilingual.jsonl")
    texts = [row["text"] for row in rows] + ["Who wrote human machine chatGPT cohere davinci bloomz dolly?"] * 9
    tokenizer = tokenizer_class().train_new_from_iterator([texts], 700, show_progress=False)
    make_deterministic(tokenizer.backend_tokenizer, texts)
    special_tokens = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "bos", "eos")}
    extra = {"decoder_start_token_id": tokenizer.pad_token_id} if name == "t5" else {}
    if name == "modernbert":
        extra = {"cls_token_id": tokenizer.cls_token_id, "sep_token_id": tokenizer.sep_token_id}
    config = config_class(vocab_size=len(tokenizer), **sizes, **special_tokens, **extra)
    torch.manual_seed(0)
    is_causal = name in ("gpt2", "distilgpt2", "llama")
    auto_class = t.AutoModelForSeq2SeqLM if name == "t5" else t.AutoModelForCausalLM if is_causal else t.AutoModel
    auto_class.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory
