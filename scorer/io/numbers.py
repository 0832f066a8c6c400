"""Parse numbers that were saved as text."""

import re
import unicodedata
from decimal import Decimal

from scorer.io.table import Column

_MAX_NUMBER_LENGTH = 100
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_COULD_BE_THOUSANDS = r"\s*[-+]?[1-9][0-9]{0,2},[0-9]{3}\s*"


def parse_numbers(values: Column) -> Column:
    """Return `values`, with each numeric string converted to a number.

    A comma is a decimal comma, unless every comma in the column could as well mark thousands, as in 1,250. Those
    strings are left unchanged, for the checks to reject.
    """
    comma_values = (value for value in values if isinstance(value, str) and "," in value)
    commas_are_decimal = not all(re.fullmatch(_COULD_BE_THOUSANDS, value) for value in comma_values)
    return [_parse_number(value, commas_are_decimal) for value in values]


def _parse_number(value: object, commas_are_decimal: bool) -> object:
    if isinstance(value, Decimal):
        return float(value)
    if not isinstance(value, str) or len(value) > _MAX_NUMBER_LENGTH:
        return value
    normalized = unicodedata.normalize("NFKC", value).strip().replace("\N{MINUS SIGN}", "-")
    if commas_are_decimal:
        normalized = normalized.replace(",", ".")
    if not re.fullmatch(_NUMBER, normalized):
        return value
    return int(normalized) if normalized.lstrip("+-").isdigit() else float(normalized)
