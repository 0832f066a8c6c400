"""Files that only the organiser can decrypt: libsodium sealed boxes, padded and bound to a context."""

import gzip
import hashlib
import json
import os
from pathlib import Path

import click
from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox

from scorer.errors import CompetitionConfigError, InputError
from scorer.io.atomic import write_file
from scorer.io.sources import Source

ENCRYPTED_SUFFIX = ".sealed"
KEY_VARIABLE = "SCORER_KEY"
MAX_ENCRYPTED_BYTES = 100 * 2**20  # The largest file that GitHub accepts.
# The zero byte makes git treat the file as binary, so that it never rewrites line endings in it.
HEADER = b"scorer-sealed-1\0"
_GZIP_OVERHEAD = 256
_MAX_GZIP_TRAILING_ZEROS = 16


def get_key_path(public_key: str) -> Path:
    """Return the private key's path, which is outside any repository so that it cannot be committed by accident."""
    return Path(click.get_app_dir("scorer"), f"{public_key[:16]}.key")


def generate_key() -> bytes:
    return bytes(PrivateKey.generate())


def derive_public_key(key: bytes) -> str:
    return bytes(PrivateKey(key).public_key).hex()


def save_key(key: bytes) -> None:
    write_file(get_key_path(derive_public_key(key)), key.hex() + "\n", mode=0o600)


def load_key(public_key: str) -> bytes:
    """Return the private key from the environment or from its file, or raise `CompetitionConfigError`."""
    path = get_key_path(public_key)
    secrets = [os.environ.get(KEY_VARIABLE, ""), path.read_text() if path.is_file() else ""]
    if not any(secrets):
        raise CompetitionConfigError(f"this needs the organiser's key, in {KEY_VARIABLE} or in {path}")
    for secret in secrets:
        try:
            key = bytes.fromhex(secret.strip())
        except ValueError:
            continue
        if len(key) == PrivateKey.SIZE and derive_public_key(key) == public_key:
            return key
    raise CompetitionConfigError(f"the key in {KEY_VARIABLE} or {path} does not match this competition's public_key")


def encrypt(content: bytes, public_key: str, *context: str, padded_size: int) -> bytes:
    """Compress, pad and encrypt `content`, so that it decrypts only under the same `context`.

    The compressed size would disclose how varied the labels are, so it is padded to `padded_size`, which the caller
    computes without reading any label.
    """
    compressed = gzip.compress(content, compresslevel=1)
    size = padded_size + _GZIP_OVERHEAD
    while size < len(compressed):
        size *= 2
    box = SealedBox(PublicKey(bytes.fromhex(public_key)))
    return HEADER + box.encrypt(_hash_context(context) + compressed.ljust(size, b"\0"))


def decrypt(source: Source, key: bytes, *context: str) -> Source:
    """Return the plaintext of `source`. Raise `InputError` if it is corrupt, or has another key or `context`."""
    try:
        content = SealedBox(PrivateKey(key)).decrypt(read_ciphertext(source))
    except CryptoError as error:
        raise InputError(f"{source.name} is corrupt, or was encrypted with another competition's key") from error
    context_hash = _hash_context(context)
    if not content.startswith(context_hash):
        raise InputError(f"{source.name} was not encrypted for {' / '.join(context)}")
    # gzip would skip the padding itself, but a byte at a time.
    compressed = content.removeprefix(context_hash).rstrip(b"\0") + bytes(_MAX_GZIP_TRAILING_ZEROS)
    return Source.from_bytes(source.name.removesuffix(ENCRYPTED_SUFFIX), compressed)


def read_ciphertext(source: Source) -> bytes:
    content = source.read(MAX_ENCRYPTED_BYTES)
    if not content.startswith(HEADER):
        raise InputError(f"{source.name} is not in the encrypted format of this version of `scorer submit`")
    return content.removeprefix(HEADER)


def compute_checksum(encrypted: bytes, public_key: str, *context: str) -> str:
    """Return a checksum of an encrypted file, its key and its context, which needs no secret to verify."""
    return hashlib.sha256(_hash_context((public_key, *context)) + encrypted).hexdigest()[:16]


def _hash_context(context: tuple[str, ...]) -> bytes:
    return hashlib.sha256(json.dumps(context).encode()).digest()
