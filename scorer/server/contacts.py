"""The contact details of registered teams. They are in .server/, which git ignores and the site never reads."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock

from scorer.competition.tokens import STATE_DIRECTORY, NameResolver, create_state_directory
from scorer.display.tables import format_csv_table
from scorer.errors import CompetitionConfigError, SubmissionError, format_value
from scorer.io.atomic import write_file

MAX_MEMBERS = 30
MAX_FIELD_LENGTH = 200
_EMAIL_ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+")
_MIN_NAME_STEM_LENGTH = 4
_NAME_FILLER = re.compile(r"team|group|\d+|\b(the|new|alt|v|ii|[a-z])\b")


class Contact(msgspec.Struct, frozen=True):
    team: str
    """The name under which the team registered."""
    members: tuple[str, ...]
    email: str
    affiliation: str
    time: datetime
    """When the team registered and accepted the rules."""
    signed_in_as: str = ""
    """The team that the registering browser was signed in as."""

    def validate(self) -> None:
        """Raise `SubmissionError` if a field is missing or malformed."""
        if not 1 <= len(self.members) <= MAX_MEMBERS:
            raise SubmissionError(f"list from 1 to {MAX_MEMBERS} members, one on each line; got {len(self.members)}")
        if not self.affiliation:
            raise SubmissionError('the affiliation is empty; write "none" if the team has none')
        if too_long := [text for text in (*self.members, self.email, self.affiliation) if len(text) > MAX_FIELD_LENGTH]:
            raise SubmissionError(f"{format_value(too_long[0])} is longer than {MAX_FIELD_LENGTH} characters")
        if not _EMAIL_ADDRESS.fullmatch(self.email):
            raise SubmissionError(f"{format_value(self.email)} is not an e-mail address such as ada@example.org")


class _ContactFile(msgspec.Struct):
    format: Literal[1] = 1
    contacts: list[Contact] = []


class ContactStore:
    """The contacts of the competition in `root`. Methods raise `CompetitionConfigError` if the file is corrupt."""

    def __init__(self, root: Path) -> None:
        self._path = root / STATE_DIRECTORY / "contacts.json"

    def list_contacts(self) -> list[Contact]:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_ContactFile).contacts
        except FileNotFoundError:
            return []
        except msgspec.DecodeError as error:
            raise CompetitionConfigError(f"{self._path} is corrupt ({error}); restore it from a backup") from error

    def add(self, contact: Contact) -> None:
        with self._edit() as contacts:
            contacts.append(contact)

    def delete(self, teams: Collection[str] | None, get_current_name: NameResolver) -> int:
        """Delete the contacts of `teams`, or all contacts if it is None, and return how many were deleted."""
        with self._edit() as contacts:
            old_count = len(contacts)
            contacts[:] = [item for item in contacts if teams is not None and get_current_name(item.team) not in teams]
        return old_count - len(contacts)

    @contextmanager
    def _edit(self) -> Iterator[list[Contact]]:
        create_state_directory(self._path.parent)
        with FileLock(self._path.with_suffix(".lock")):
            contacts = self.list_contacts()
            yield contacts
            write_file(self._path, msgspec.json.encode(_ContactFile(contacts=contacts)) + b"\n", mode=0o600)


def format_contacts_csv(contacts: Iterable[Contact], get_current_name: NameResolver) -> str:
    rows = [
        [get_current_name(item.team), "; ".join(item.members), item.email, item.affiliation, item.time.isoformat()]
        for item in contacts
    ]
    return format_csv_table([["team", "members", "email", "affiliation", "registered"], *rows])


def find_likely_duplicates(
    contacts: Iterable[Contact], get_current_name: NameResolver
) -> Mapping[str, list[tuple[str, list[str]]]]:
    """Map each team that may be a second account to pairs of a reason and all the teams that share it."""
    groups: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for contact in contacts:
        team = get_current_name(contact.team)
        for key in _list_identity_keys(contact):
            groups[key][team] = None
        if contact.signed_in_as:
            other_team = get_current_name(contact.signed_in_as)
            groups["same browser", other_team] |= {other_team: None, team: None}
    duplicates = defaultdict(list)
    for (reason, _), group in groups.items():
        if len(teams := list(group)) > 1:
            for team in teams:
                duplicates[team].append((reason, teams))
    return dict(duplicates)


@lru_cache(maxsize=2**14)
def _list_identity_keys(contact: Contact) -> list[tuple[str, str]]:
    keys = [("same e-mail address", _normalize_email(contact.email))]
    keys += [("same member", " ".join(sorted(_split_words(member))) or member) for member in contact.members]
    stem = _NAME_FILLER.sub("", " ".join(_split_words(contact.team))).replace(" ", "")
    if len(stem) >= _MIN_NAME_STEM_LENGTH:
        keys.append(("similar name", stem))
    return keys


def _normalize_email(address: str) -> str:
    """Remove what mail providers commonly ignore: case, a +tag, and dots in the local part."""
    local_part, _, domain = address.casefold().rpartition("@")
    return f"{local_part.partition('+')[0].replace('.', '')}@{domain}"


def _split_words(text: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", text).casefold()
    return re.findall(r"[^\W_]+", "".join(letter for letter in letters if not unicodedata.combining(letter)))
