"""Parse the times that organisers type and that learning platforms export. A time is read exactly, or rejected."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

lazy from babel import Locale

from scorer.errors import InputError, format_value

_CLOCK = re.compile(
    r"(?<![\d:])(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d))?(?![\d:])\s*"
    r"(?:(?P<period>[ap])\.? ?m\b\.?\s*)?"
    r"(?:(?:(?:UTC|GMT)\s*)?(?P<sign>[-+−])(?P<hours>\d{1,2}?)(?::?(?P<minutes>\d\d))?$|(?P<zone>(?-i:[A-Z]{1,5}))$)?",
    re.IGNORECASE,
)
# Dates with month or weekday names are read in these languages.
_LANGUAGES = "bg ca cs da de el es et eu fi fr gl hr hu id it ja ko lt lv nb nl pl pt ro ru sk sl sr sv tr uk zh"
# Prepositions, and words for "year", "month", "day" and "o'clock", that these languages put between the fields.
_FILLER_WORDS = "a à at às d de del den dne h kl klo om um uhr г р ч 年 月 日 년 월 일"
_EXPECTED = "expected a date and a time of day, such as 2026-01-31 17:00 or 2026-01-31 17:00+01:00"


class _CalendarNames(NamedTuple):
    months: dict[str, int]
    weekdays: dict[str, int]


def parse_timestamp(text: str, default_zone: ZoneInfo) -> datetime:
    """Parse ISO 8601, or a date in words or digits with a time of day, as in "Montag, 2. März 2026, 09:05".

    A time with no zone is in `default_zone`. Raise `InputError` unless every part of `text` is understood and it
    denotes exactly one instant.
    """
    try:
        return _parse(text.strip(), default_zone)
    except ValueError as error:
        raise InputError(f"invalid time {format_value(text, 80)}: {error}") from None


def localize_time(naive: datetime, zone: ZoneInfo) -> datetime:
    """Attach `zone` to `naive`. Raise `ValueError` if a daylight saving change skips or repeats that time."""
    if naive.replace(tzinfo=zone).utcoffset() != naive.replace(tzinfo=zone, fold=1).utcoffset():
        raise ValueError(f"the clocks change in {zone.key} at that time; add the UTC offset, such as +01:00")
    return naive.replace(tzinfo=zone)


def _parse(text: str, default_zone: ZoneInfo) -> datetime:
    if re.fullmatch(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?", text):
        parsed = datetime.fromisoformat(text)
        return parsed if parsed.tzinfo else localize_time(parsed, default_zone)
    if not (clock := _CLOCK.search(text)):
        raise ValueError(_EXPECTED)
    naive = datetime.combine(_parse_date(f"{text[: clock.start()]} {text[clock.end() :]}"), _parse_clock(clock))
    if zone := _parse_zone(clock, naive, default_zone):
        return naive.replace(tzinfo=zone)
    return localize_time(naive, default_zone)


def _parse_clock(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["period"]:
        if not 1 <= hour <= 12:
            raise ValueError(f"with AM or PM the hour must be from 1 to 12, got {hour}")
        hour = hour % 12 + (12 if clock["period"].lower() == "p" else 0)
    return time(hour, int(clock["minute"]), int(clock["second"] or 0))


def _parse_zone(clock: re.Match[str], naive: datetime, default_zone: ZoneInfo) -> tzinfo | None:
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        if offset > timedelta(hours=14) or int(clock["minutes"] or 0) > 59:
            raise ValueError("the UTC offset must be from -14:00 to +14:00")
        return timezone(offset if clock["sign"] == "+" else -offset)
    if not clock["zone"]:
        return None
    if clock["zone"] in ("Z", "UTC", "GMT"):
        return UTC
    # An abbreviation such as CST names several zones, so only the competition's own is accepted.
    for local in (naive.replace(tzinfo=default_zone, fold=fold) for fold in (0, 1)):
        if local.tzname() == clock["zone"]:
            return timezone(local.utcoffset() or timedelta())
    raise ValueError(
        f"{clock['zone']} is not the abbreviation of the competition's timezone ({default_zone.key}) on that date; "
        "replace it with a UTC offset, such as -05:00"
    )


def _parse_date(text: str) -> date:
    numbers = re.findall(r"\d+", text)
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=\d)(st|nd|rd|th|er)\b", "", text.casefold()))
    words = [word for word in words if word not in _FILLER_WORDS.split()]
    dates = set(_list_dates(numbers, words, "en"))
    if not dates and words:
        dates = {day for language in _LANGUAGES.split() for day in _list_dates(numbers, words, language)}
    if len(dates) > 1:
        raise ValueError(f"the date could be {' or '.join(map(str, sorted(dates)))}; write it in that form")
    if not dates:
        raise ValueError(_EXPECTED)
    return dates.pop()


def _list_dates(numbers: list[str], words: list[str], language: str) -> Iterator[date]:
    """Yield each date that accounts for all of `numbers` and `words` in `language`."""
    years = [int(number) for number in numbers if len(number) == 4]
    others = [int(number) for number in numbers if len(number) <= 2]
    if len(years) != 1 or len(others) != len(numbers) - 1:
        return
    names = _load_calendar_names(language) if words else _CalendarNames({}, {})
    readings = []  # The month, the day, and the words that must name the weekday.
    if len(others) == 1:
        for index, word in enumerate(words):
            if word in names.months:
                readings.append((names.months[word], others[0], words[:index] + words[index + 1 :]))
    elif len(others) == 2:
        readings.append((others[0], others[1], words))
        if len(numbers[0]) != 4:
            readings.append((others[1], others[0], words))
    for month, day, weekday_words in readings:
        with suppress(ValueError):
            candidate = date(years[0], month, day)
            if not weekday_words or names.weekdays.get("".join(weekday_words)) == candidate.weekday():
                yield candidate


@cache
def _load_calendar_names(language: str) -> _CalendarNames:
    locale = Locale(language)
    months, weekdays = (
        {
            re.sub(r"\W", "", re.sub(r"^(de |d’)", "", name.casefold())): number
            for context in ("format", "stand-alone")
            for width in ("wide", "abbreviated")
            for number, name in names[context][width].items()
        }
        for names in (locale.months, locale.days)
    )
    return _CalendarNames(months, weekdays)
