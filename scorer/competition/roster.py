"""Imports a roster from a class list, as a learning platform or a spreadsheet exports it."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import msgspec
lazy import tomlkit

from scorer.competition.config import BASELINE_TEAM, CompetitionConfig
from scorer.competition.submissions.storage import check_directory_name
from scorer.competition.teams import fold_name, is_name_character
from scorer.errors import (
    CompetitionConfigError,
    InputError,
    InvalidFileError,
    Parameter,
    escape_unprintable,
    format_value,
)
from scorer.io.columns import ColumnMapping, find_column
from scorer.io.records import read_table

PLATFORM_IDS_FILE = ".scorer/platform_ids.json"
"""Git ignores its directory, and the server has no route to it."""

# For each field of a table of people, the headers that are recognised without being named.
_DEFAULT_HEADERS = {
    "name": ("name", "full name", "student", "member"),
    "first_name": ("first name", "firstname", "given name"),
    "last_name": ("last name", "lastname", "surname", "family name"),
    "team": ("team", "group"),  # Not Moodle's "Groups", which lists seminar groups too.
    "login": ("login", "github"),
    "time": ("time", "last modified (submission)", "submitted", "submitted at", "submitted_at", "date"),
    "identifier": ("identifier",),
    "email": ("email address", "email", "e-mail"),
    "id_number": ("id number", "idnumber"),
    "username": ("username",),
}
PERSON_FIELDS = tuple(_DEFAULT_HEADERS)
MOODLE_ID_COLUMNS = {
    "identifier": "Identifier",
    "email": "Email address",
    "id_number": "ID number",
    "username": "Username",
}
CANVAS_ID_COLUMNS = ("ID", "SIS User ID", "SIS Login ID", "Section")

_CANVAS_NON_STUDENTS = ("Points Possible", "Student, Test", "Test Student")
# What spreadsheets and Moodle write for someone who has no team.
_NO_TEAM = re.compile(
    r"[-–—?. ]*|#?n\.? ?/? ?a\.?|nan|none|null|tb[ad]|solo|individual|unassigned|no (team|groups?)|default group"
    r"|not a member of any group.*",
    re.IGNORECASE,
)
_MAX_NAME_LENGTH = 64
_ZERO_WIDTH_JOINER = "\u200d"


class PlatformMember(msgspec.Struct):
    """A roster member's identity on Moodle or Canvas."""

    team: str
    member: str
    """As the roster lists them."""
    name: str
    ids: dict[str, str]
    """By the column headers that the platform uses."""


class PeopleTable:
    """A class list or a grading worksheet. `columns` can name the column of any of `PERSON_FIELDS`."""

    def __init__(self, path: Path, columns: ColumnMapping) -> None:
        self._named_columns = {name: column for name, column in columns.names.items() if name in PERSON_FIELDS}
        # The reader finds the header row and the separator by the requested columns.
        headers = chain(*_DEFAULT_HEADERS.values(), map(str.casefold, self._named_columns.values()))
        requested = [header for header in dict.fromkeys(headers) if header != "id"]  # It would number the rows.
        self._table = table = read_table(path, [], requested, every_column=True)
        if table.issues:
            raise InvalidFileError(table.name, "table", table.issues)
        self.name, self.header = table.name, table.header
        for name, column in self._named_columns.items():
            if not find_column(column, self.header):
                raise InputError(
                    f"{self.name} has no column {format_value(column)} to read as {name}; "
                    f"it has {format_value(self.header, 200)}"
                )

    def get_field(self, name: str) -> list[str]:
        headers = [self._named_columns[name]] if name in self._named_columns else _DEFAULT_HEADERS[name]
        return self.get_column(next((header for header in headers if find_column(header, self.header)), None))

    def get_column(self, header: str | None) -> list[str]:
        """Return the cells under `header` as text. They are empty if there is no such column."""
        column = header and find_column(header, self.header) and find_column(header, list(self._table.columns))
        return list(map(_normalize_cell, self._table[column])) if column else [""] * len(self._table)

    def get_person_names(self) -> list[str]:
        parts = zip(self.get_field("first_name"), self.get_field("last_name"), strict=True)
        joined_names = [f"{first} {last}".strip() for first, last in parts]
        # In some languages the column "Name" is the family name.
        if "name" not in self._named_columns and self._named_columns.keys() & {"first_name", "last_name"}:
            return joined_names
        return [full or joined for full, joined in zip(self.get_field("name"), joined_names, strict=True)]

    def format_location(self, index: int) -> str:
        return f"{self.name}, {self._table.format_location(index)}"


@dataclass
class ImportedRoster:
    teams: dict[str, list[str]] = field(default_factory=dict)
    """Each team's members, by login if they have one and otherwise by name."""
    platform_members: list[PlatformMember] = field(default_factory=list)


def read_roster(path: Path, columns: ColumnMapping) -> ImportedRoster:
    """Read a class list. A person with no team is a team of one."""
    table = PeopleTable(path, columns)
    is_canvas = all(find_column(header, table.header) for header in ("ID", "Section"))
    if is_canvas:
        id_columns = {header: table.get_column(header) for header in CANVAS_ID_COLUMNS}
    else:
        id_columns = {header: table.get_field(name) for name, header in MOODLE_ID_COLUMNS.items()}
    roster = ImportedRoster()
    origins: dict[str, tuple[str, str]] = {}  # For each folded team name: that name, and the team cell it came from.
    rows = zip(table.get_person_names(), table.get_field("team"), table.get_field("login"), strict=True)
    for index, (person, team_cell, login) in enumerate(rows):
        group = "" if _NO_TEAM.fullmatch(team_cell) else team_cell
        if not (person or group or login) or (is_canvas and person in _CANVAS_NON_STUDENTS):
            continue
        team = derive_team_name(group or person or login)
        try:
            check_directory_name(team)
            key = fold_name(team)
            is_another_team = key in origins and not (group and origins[key][1] == group.casefold())
            if key == BASELINE_TEAM or is_another_team:
                raise InputError(
                    f"{format_value(group or person or login)} gives the team name {format_value(team)}, which is "
                    "taken; make the names differ, as with a student number"
                )
        except InputError as error:
            raise InputError(t"{table.format_location(index)}: {error}") from None
        members = roster.teams.setdefault(origins.setdefault(key, (team, group.casefold()))[0], [])
        if member := login or person:
            members.append(member)
            if ids := {header: cells[index] for header, cells in id_columns.items() if cells[index]}:
                roster.platform_members.append(PlatformMember(origins[key][0], member, person or member, ids))
    if not roster.teams:
        example = Parameter("columns", {"first_name": "NAME", "last_name": "NAME"})
        raise InputError(
            t'{table.name} needs a column "name", "team" or "login", and has {format_value(table.header, 200)}; name '
            t"its columns with {Parameter('columns', {'name': 'NAME'})}, or with {example}"
        )
    return roster


def read_platform_ids(root: Path) -> list[PlatformMember]:
    path = root / PLATFORM_IDS_FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[PlatformMember]) if path.exists() else []
    except msgspec.DecodeError as error:
        raise CompetitionConfigError(f"{path} is damaged ({error}); import the class list again") from error


def derive_team_name(name: str) -> str:
    """Return `name` without the characters that a directory name cannot have."""
    name = unicodedata.normalize("NFC", name).replace("’", "'")
    name = "".join(character if is_name_character(character) or character in "_.'+-" else " " for character in name)
    name = " ".join(name.split())[:_MAX_NAME_LENGTH]
    return name.lstrip(" .'+-").rstrip(" .'")


def replace_roster(config_text: str, roster: dict[str, list[str]]) -> str:
    """Return `config_text`, the content of competition.toml, with `roster` as its roster. Comments are kept.

    A name that was added by hand to a team of one becomes an alias of that team.
    """
    document = tomlkit.parse(config_text)
    previous = document.unwrap()
    names = set(roster).union(*roster.values())
    aliases = {alias: name for alias, name in previous.get("aliases", {}).items() if name in names}
    for team, members in previous.get("roster", {}).items():
        if list(map(derive_team_name, roster.get(team, []))) == [team]:
            aliases |= {member: team for member in members if member not in names}
    document["roster"] = roster
    if aliases != previous.get("aliases", {}):
        document["aliases"] = aliases
    return tomlkit.dumps(document)


def describe_roster(config: CompetitionConfig, previous: CompetitionConfig) -> Iterator[str]:
    sizes = [len(members) or 1 for members in config.roster.values()]
    if max(sizes) > 1:
        yield f"The roster has {sum(sizes):,} people in {len(sizes):,} teams. A team's members share one result."
    else:
        people = "1 person" if len(sizes) == 1 else f"{len(sizes):,} people"
        yield f'The roster has {people}, each a team of one. A column "Team" would group them.'
    names = set(config.roster).union(config.aliases, *config.roster.values())
    if removed := sorted(set(previous.roster).union(previous.aliases, *previous.roster.values()) - names):
        yield f"These names are no longer on it: {', '.join(map(escape_unprintable, removed))}."


def _normalize_cell(cell: object) -> str:
    text = "" if cell is None else unicodedata.normalize("NFKC", str(cell)).replace(_ZERO_WIDTH_JOINER, "")
    return escape_unprintable(" ".join(text.split()))
