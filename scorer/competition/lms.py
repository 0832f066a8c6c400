"""Reads what Moodle and Canvas export: the submitted files with their authors, and Moodle's grading worksheet.

The dates of files, in a zip or on a disk, are never used. They have no time zone, and depending on the platform and its
version they are those of the upload, the download or a copy.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Literal, NoReturn
from zoneinfo import ZoneInfo

from scorer.competition.roster import PeopleTable
from scorer.competition.teams import NameIndex
from scorer.competition.times import parse_timestamp
from scorer.errors import InputError, Parameter, escape_unprintable, format_value
from scorer.io.columns import ColumnMapping
from scorer.io.sources import Source, is_hidden, list_zip_members, make_file_source

# "Ada Lovelace_4711_assignsubmission_file" is a directory, or the start of a file name.
_MOODLE_PATH = re.compile(r"(?:.*/)?(?P<author>[^/]+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+(?:_?/|_)(?P<file>.+)")
# "lovelaceada_LATE_4711_90210_answers.csv", or "LATE_anon_x7Kq2_90210_answers.csv" with anonymous grading.
_CANVAS_PATH = re.compile(
    r"(?:.*/)?(?P<author>[^/_]+_)??(?P<late>LATE_|late_)?(?P<id>(?(author)\d+|anon_[^/_]+))_"
    r"(?:\d+_(?P<file>[^/]+)|(?:text|link)\.html)"
)
# Canvas renames a second upload of "pred.csv.gz" to "pred.csv-1.gz", and a browser renames "Bo Li" to "Bo Li (2)".
_CANVAS_COPY_SUFFIX = re.compile(r"-\d+(?=\.gz$)", re.IGNORECASE)
_BROWSER_COPY_SUFFIX = re.compile(r"(?<=\S) ?\(\d{1,2}\)$")


@dataclass
class LmsFile:
    path: str
    """Within the zip or the directory."""
    source: Source
    """Named as the student named the file."""
    author: str
    """The name of a student, or of a group."""
    platform: Literal["moodle", "canvas", ""] = ""
    author_id: str = ""
    """The platform's id of the student. In a group assignment on Moodle, it is the group's id."""
    is_marked_late: bool = False

    @property
    def author_key(self) -> tuple[str, str]:
        return self.author, self.author_id


def read_lms_files(path: Path) -> list[LmsFile]:
    """Return every visible file in the zip or directory `path`, sorted by path."""
    sources = dict(_list_directory(path) if path.is_dir() else _list_zip(path))
    if not sources:
        raise InputError(f"{path} contains no files")
    prefix = _find_wrapper_directory(list(sources), path)
    return [_parse_path(name, name.removeprefix(prefix), sources[name]) for name in sorted(sources)]


def _list_directory(directory: Path) -> Iterator[tuple[str, Source]]:
    for path in directory.rglob("*"):
        name = path.relative_to(directory).as_posix()
        if not path.is_dir() and not is_hidden(name):
            yield escape_unprintable(name), Source(name, _reject_link) if path.is_symlink() else make_file_source(path)


def _reject_link() -> NoReturn:
    raise InputError("it is a symbolic link, and a submission must be a regular file")


def _list_zip(path: Path) -> Iterator[tuple[str, Source]]:
    archive = make_file_source(path)
    members = list_zip_members(archive)
    if members is None:
        raise InputError(f"{path} is neither a zip nor a directory; `scorer submit` takes a single file")
    return ((member.name.removeprefix(f"{archive.name}/"), member) for member in members)


def _find_wrapper_directory(names: list[str], path: Path) -> str:
    """Return the one directory that contains everything, as when a directory of submissions was zipped, or ""."""
    top_names = {name.partition("/")[0] for name in names}
    if len(top_names) > 1 or not all("/" in name for name in names):
        return ""
    top_name = top_names.pop()
    is_wrapper = (
        top_name == path.stem or any(name.count("/") > 1 for name in names) or (len(names) > 2 and not path.is_dir())
    )
    return f"{top_name}/" if is_wrapper and "_assignsubmission_" not in top_name else ""


def _parse_path(path: str, inner_path: str, source: Source) -> LmsFile:
    def rename_source(name: str) -> Source:
        return Source(PurePosixPath(name).name, source.open, source.size)

    if match := _MOODLE_PATH.fullmatch(inner_path):
        return LmsFile(path, rename_source(match["file"]), match["author"], "moodle", match["id"] or "")
    if match := _CANVAS_PATH.fullmatch(inner_path):
        author = (match["author"] or match["id"]).removesuffix("_")
        file_name = _CANVAS_COPY_SUFFIX.sub("", match["file"] or inner_path)
        return LmsFile(path, rename_source(file_name), author, "canvas", match["id"], bool(match["late"]))
    top_name, separator, _ = inner_path.partition("/")
    author = top_name if separator else top_name.removesuffix(".gz").rpartition(".")[0] or top_name
    return LmsFile(path, rename_source(inner_path), _BROWSER_COPY_SUFFIX.sub("", author))


class GradingWorksheet:
    """A table of names and submission times. A time with no zone is in `zone`."""

    def __init__(self, path: Path, zone: ZoneInfo, columns: ColumnMapping) -> None:
        self._table, self._zone = PeopleTable(path, columns), zone
        self._times, self._names = self._table.get_field("time"), self._table.get_person_names()
        self._identifiers, teams = self._table.get_field("identifier"), self._table.get_field("team")
        fields = {"name": [*self._names, *self._identifiers, *teams], "time": self._times}
        if missing := [name for name, cells in fields.items() if not any(cells)]:
            raise InputError(
                t"{self._table.name} needs a column {' and a column '.join(map(format_value, missing))}, and has "
                t"{format_value(self._table.header, 200)}; pass {Parameter('columns', dict.fromkeys(missing, 'NAME'))}"
            )
        self._name_index = NameIndex({str(index): [name] for index, name in enumerate(self._names) if name})
        # Moodle's "Participant 4711" has the id that is in the path of that student's files.
        self._index_by_id = {re.sub(r"\D", "", cell): index for index, cell in enumerate(self._identifiers) if cell}
        self._indices_by_team: dict[str, list[int]] = defaultdict(list)
        for index, team in enumerate(teams):
            self._indices_by_team[team].append(index)
        self._team_index = NameIndex({team: [team] for team in self._indices_by_team if team})

    def get_time(self, file: LmsFile) -> datetime:
        """Return the time of the author of `file`. Raise `InputError` unless the table gives exactly one."""
        indices = self._find_rows(file)
        filled = [index for index in indices if self._times[index].strip("-")] or indices
        times = {self._parse_time(index) for index in filled}
        if len(times) > 1:
            raise InputError(f"{self._table.name} has {len(times)} different times for {format_value(file.author)}")
        return times.pop()

    def _find_rows(self, file: LmsFile) -> list[int]:
        in_file_name = not file.platform
        if file.platform == "moodle":
            if team := self._team_index.find_owner(file.author):
                return self._indices_by_team[team]
            if (index := self._index_by_id.get(file.author_id)) is not None and self._is_row_of(index, file):
                return [index]
        if row := self._name_index.find_owner(file.author, in_file_name=in_file_name):
            return [int(row)]
        if team := self._team_index.find_owner(file.author, in_file_name=in_file_name):
            return self._indices_by_team[team]
        raise InputError(
            t"{self._table.name} has no row for {format_value(file.author)}; if that is a group, name the column of "
            t"groups with {Parameter('columns', {'team': 'NAME'})}"
        )

    def _is_row_of(self, index: int, file: LmsFile) -> bool:
        """A group's id can equal a participant's, so the name must agree too. An anonymous name is the identifier."""
        author, name = _extract_letters(file.author), _extract_letters(self._names[index])
        is_anonymous = _extract_letters(self._identifiers[index]) == author + file.author_id
        return is_anonymous or bool(name and author.endswith(name))

    def _parse_time(self, index: int) -> datetime:
        try:
            return parse_timestamp(self._times[index], self._zone)
        except InputError as error:
            raise InputError(t"{self._table.format_location(index)}: {error}") from None


def _extract_letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
