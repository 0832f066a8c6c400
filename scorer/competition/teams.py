"""Team names: matching the spellings that people use, and deciding which teams may submit."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Literal

from scorer.competition.config import BASELINE_TEAM, CompetitionConfig
from scorer.competition.state import CompetitionState
from scorer.errors import InputError, SubmissionError, format_value

TeamStatus = Literal["active", "pending", "rejected", "disqualified", "unlisted"]
"""`pending` and `rejected` describe a registration. An `unlisted` team is not on the roster."""

# Words that people add to their names in a file name. Any other word may be part of someone else's name.
_FILE_NAME_WORD = re.compile(
    r"(final|answer|prediction|pred|submission|result|label|output|solution|assignment|homework|hw|task|subtask"
    r"|exercise|test|dev|main|run|version|v|new|updated|fixed|corrected|copy|my|team|group|[abc])?s?\d*"
)
_TEAM_NUMBER_PREFIXES = ("team", "group")
_ACCENTS_AND_VARIATION_SELECTORS = re.compile("[\u0300-\u036f\ufe00-\ufe0f]")


class NameIndex:
    """Matches names regardless of case, accents, punctuation, and whether the surname comes first."""

    def __init__(self, owners: Mapping[str, Iterable[str]]) -> None:
        """`owners` maps each result to the names that match it."""
        self._exact: dict[str, set[str]] = defaultdict(set)
        self._normalized: dict[str, set[str]] = defaultdict(set)
        for owner, names in owners.items():
            for name in names:
                self._exact[unicodedata.normalize("NFC", name)].add(owner)
                words = _split_words(name)
                rotation_count = 1 if sum(map(str.isdigit, words)) > 1 else len(words)  # "1 2" is not "2 1".
                for start in range(rotation_count):
                    self._normalized[_join_words(words[start:] + words[:start])].add(owner)

    def find_owner(self, name: str, *, in_file_name: bool = False) -> str | None:
        """Return the owner of `name`, or None. Raise `InputError` if it matches several.

        With `in_file_name`, common words may surround the name, as in `ada_lovelace_final`.
        """
        words = _split_words(name)
        owners = self._exact.get(unicodedata.normalize("NFC", name)) or self._normalized.get(_join_words(words), set())
        for word_count in reversed(range(1, len(words))) if in_file_name else ():
            candidates = _iter_embedded_names(words, word_count)
            owners = owners or {owner for candidate in candidates for owner in self._normalized.get(candidate, ())}
        if len(owners) > 1:
            raise InputError(f"{format_value(name)} could be {' or '.join(sorted(owners))}")
        return next(iter(owners), None)


def _iter_embedded_names(words: list[str], word_count: int) -> Iterator[str]:
    """Yield each span of `word_count` words that has only common file name words around it."""
    for start in range(len(words) - word_count + 1):
        before, after = words[:start], words[start + word_count :]
        name = _join_words(words[start : start + word_count])
        is_team_number = bool(before) and before[-1] in _TEAM_NUMBER_PREFIXES
        if all(map(_FILE_NAME_WORD.fullmatch, before + after)) and (is_team_number or not name.isdigit()):
            yield name


def _split_words(name: str) -> list[str]:
    """Emoji, vowel signs and the signs in "C++" and "C#" distinguish names, so they are parts of words."""
    text = _ACCENTS_AND_VARIATION_SELECTORS.sub("", unicodedata.normalize("NFKD", name).casefold())
    text = re.sub(r"[+#]+(?=[^\W_])", " ", text)
    return "".join(char if char in "+#" or is_name_character(char) else " " for char in text).split()


def _join_words(words: list[str]) -> str:
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))  # "1 1" is not "11".


def is_name_character(char: str) -> bool:
    """Return whether `char` is a letter, a digit, a combining mark or an emoji."""
    category = unicodedata.category(char)
    return category[0] in "LNM" or category == "So" or "\U0001f3fb" <= char <= "\U0001f3ff"


@lru_cache(maxsize=2**14)
def fold_name(name: str) -> str:
    """Return the key under which two names collide: some file systems ignore case and Unicode normalization."""
    return unicodedata.normalize("NFKC", name).casefold()


def format_suggestions(name: str, names: Iterable[str]) -> str:
    """Return a "did you mean" suffix for a message about the unknown `name`, or "" if none of `names` is similar."""
    similar_names = get_close_matches(name, set(names))
    return f"; did you mean {' or '.join(map(format_value, similar_names))}?" if similar_names else ""


def match_name(name: str, names: Collection[str], error_prefix: str) -> str:
    """Return `name` as `names` spells it, or raise `InputError` with a message that starts with `error_prefix`."""
    name = name.rstrip("/")  # Shell completion adds a slash to a directory.
    matches = {name} if name in names else {other for other in names if fold_name(other) == fold_name(name)}
    if len(matches) != 1:
        raise InputError(f"{error_prefix} {format_value(name)}{format_suggestions(name, names)}")
    return matches.pop()


def check_spelling(team: str, existing_names: Collection[str]) -> None:
    """Raise `SubmissionError` if `team` is new, and differs from one of `existing_names` only in case or encoding."""
    for other in () if team in existing_names else existing_names:
        if fold_name(other) == fold_name(team):
            raise SubmissionError(f"there is already a team spelled {format_value(other)}")


def list_roster_teams(config: CompetitionConfig, state: CompetitionState) -> list[str]:
    """Return the current names of the teams in `config.roster`."""
    return list(dict.fromkeys(map(state.get_current_name, config.roster)))


def list_known_teams(config: CompetitionConfig, state: CompetitionState, token_names: Iterable[str] = ()) -> list[str]:
    """Return the current names of the teams in the event log, on the roster, or among `token_names`."""
    return sorted(set(map(state.get_current_name, [*state.teams, *config.roster, *token_names])))


def build_roster_index(config: CompetitionConfig, state: CompetitionState) -> NameIndex:
    """Return an index from every name, member and alias of each roster team to its current name."""
    names = {team: list(state.get_all_names(team)) for team in list_roster_teams(config, state)}
    aliases = defaultdict(list)
    for alias, name in config.aliases.items():
        aliases[name].append(alias)
    for team, members in config.roster.items():
        names[state.get_current_name(team)] += members + [alias for name in (team, *members) for alias in aliases[name]]
    return NameIndex(names)


def resolve_team(config: CompetitionConfig, state: CompetitionState, name: str) -> str:
    """Return the team that has or had `name`, or the roster team that it matches, or else `name` itself."""
    team = state.get_current_name(name)
    if team == BASELINE_TEAM or team in state.teams or team in config.roster:
        return team
    return build_roster_index(config, state).find_owner(name) or team


def get_known_team(
    config: CompetitionConfig, state: CompetitionState, name: str, token_names: Iterable[str] = ()
) -> str:
    """Return the current name of the known team that `name` denotes, or raise `InputError` with suggestions."""
    teams, name = list_known_teams(config, state, token_names), name.rstrip("/")
    return name if name in teams else match_name(resolve_team(config, state, name), teams, "there is no team")


def get_team_status(config: CompetitionConfig, state: CompetitionState, name: str) -> TeamStatus:
    team = state.get_team(name)
    if team.disqualification:
        return "disqualified"
    if not config.roster.keys().isdisjoint(team.names):
        return "active"
    if team.registration:
        return team.registration.status
    return "unlisted" if config.roster and name != BASELINE_TEAM else "active"


def check_team(config: CompetitionConfig, state: CompetitionState, name: str, login: str = "") -> None:
    """Raise `SubmissionError` unless the team may submit, and the GitHub `login`, if given, belongs to it."""
    team, status = state.get_team(name), get_team_status(config, state, name)
    subject = f"team {format_value(team.names[0])}"
    if team.disqualification:
        reason = team.disqualification.reason
        raise SubmissionError(f"{subject} is disqualified" + (f": {reason}" if reason else ""))
    if status == "unlisted":
        suggestions = format_suggestions(name, list_roster_teams(config, state))
        raise SubmissionError(f"{subject} is not on the roster{suggestions}")
    if status != "active":
        outcome = "is waiting for the organiser's approval" if status == "pending" else "was rejected"
        raise SubmissionError(f"the registration of {subject} {outcome}")
    if login and not any(config.can_submit_for(login, team_name) for team_name in team.names):
        raise SubmissionError(f"submitted by {login}, who is not in this team")
