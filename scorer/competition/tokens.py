"""Access tokens for `scorer serve`, of which only hashes are stored.

A browser's session id is the hash of a token, and the file holds the hash of that session id. So the file discloses
neither, a stolen session id is not a token, and replacing a token ends its sessions. A token has 160 random bits, so
a fast hash is sufficient.
"""

import hashlib
import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock

from scorer.errors import CompetitionConfigError
from scorer.io.atomic import write_file

STATE_DIRECTORY = ".server"
_TOKEN_BYTES = 20

type NameResolver = Callable[[str], str]
"""Maps any name that a team has had to its current name."""


class _TokenFile(msgspec.Struct):
    format: Literal[1] = 1
    teams: dict[str, str] = {}
    """Maps the hash of each session id to the name that its team had when the token was issued."""
    organiser: str = ""
    """The hash of the console's session id."""


class TokenStore:
    """The tokens of the competition in `root`. Methods raise `CompetitionConfigError` if the file is corrupt."""

    def __init__(self, root: Path) -> None:
        self._path = root / STATE_DIRECTORY / "tokens.json"

    def find_team_name(self, session_id: str) -> str | None:
        """Return the name under which the token of `session_id` was issued, or None if there is no such token."""
        return self._read().teams.get(_hash(session_id))

    def list_team_names(self) -> set[str]:
        """Return the names under which the valid tokens were issued."""
        return set(self._read().teams.values())

    def is_organiser(self, session_id: str) -> bool:
        return secrets.compare_digest(self._read().organiser, _hash(session_id))

    def issue(self, teams: Collection[str], get_current_name: NameResolver) -> dict[str, str]:
        """Return a new token for each of `teams`, and revoke their other tokens."""
        tokens = {team: _generate_token() for team in teams}
        with self._edit() as file:
            file.teams = {key: name for key, name in file.teams.items() if get_current_name(name) not in tokens}
            file.teams |= {_hash(derive_session_id(token)): team for team, token in tokens.items()}
        return tokens

    def issue_organiser_token(self) -> str:
        """Return a new token for the console, and revoke the previous one."""
        token = _generate_token()
        with self._edit() as file:
            file.organiser = _hash(derive_session_id(token))
        return token

    def revoke(self, teams: Collection[str], get_current_name: NameResolver) -> None:
        with self._edit() as file:
            file.teams = {key: name for key, name in file.teams.items() if get_current_name(name) not in teams}

    @contextmanager
    def _edit(self) -> Iterator[_TokenFile]:
        create_state_directory(self._path.parent)
        with FileLock(self._path.with_suffix(".lock")):
            file = self._read()
            yield file
            write_file(self._path, msgspec.json.format(msgspec.json.encode(file)) + b"\n", mode=0o600)

    def _read(self) -> _TokenFile:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_TokenFile)
        except FileNotFoundError:
            return _TokenFile()
        except msgspec.DecodeError as error:
            raise CompetitionConfigError(
                f"{self._path} is corrupt ({error}); restore it from a backup, or delete it and issue new tokens"
            ) from error


def create_state_directory(directory: Path) -> None:
    """Create `directory` with a .gitignore that excludes all its content from git."""
    if not (directory / ".gitignore").exists():
        write_file(directory / ".gitignore", "*\n")


def derive_session_id(token: str) -> str:
    return _hash(token.strip())


def derive_csrf_token(session_id: str) -> str:
    """Return the value that a signed-in page includes in its forms, and that another site cannot compute."""
    return _hash(f"form {session_id}")


def build_sign_in_link(base_url: str, token: str) -> str:
    """The token is in the URL fragment, which browsers do not send, so it appears in no proxy log."""
    return f"{base_url.rstrip('/')}/sign-in#{token}"


def _generate_token() -> str:
    return f"mgt_{secrets.token_hex(_TOKEN_BYTES)}"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
