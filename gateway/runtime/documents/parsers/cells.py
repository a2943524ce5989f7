"""Writes a spreadsheet cell's value as its format means it. Nothing is rounded to fit the format."""

import re
from datetime import datetime, time, timedelta
from decimal import Decimal

from openpyxl.utils.escape import unescape

_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
_UNITS = re.compile(r'"([^"]*)"|\[\$([^-\]]*)[^\]]*\]|\[[^\]]*\]|[_*].|\\(.)|([$€£¥￥₹₩])')


def written(value: object, number_format: str) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, number_format.partition(";")[0])
        case datetime():
            return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
        case time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case _:
            return str(unescape(str(value)))


def _number(value: float, number_format: str) -> str:
    # Excel shows 15 digits; those after them are noise, as in 0.1 + 0.2.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    digits = _LITERALS.sub("", number_format)
    if "%" in digits:
        return f"{number.scaleb(2):f}%"
    mask = re.sub(r'[\\"]', "", number_format)
    if re.fullmatch(r"0[0 -]*0", mask) and number >= 0 and number == int(number):
        return _masked(int(number), mask)
    # A comma after the digits shows thousands, and a unit beside it would not fit the whole number.
    unit = "" if re.search(r"[0#],(?![0#])|!", number_format) else _unit(number_format)
    return f"{number:f} {unit}".rstrip()


def _masked(number: int, mask: str) -> str:
    """A postcode or a telephone number, whose leading zeros are only in its format."""
    digits = str(number).zfill(mask.count("0"))
    extra = len(digits) - mask.count("0")
    return digits[:extra] + mask.replace("0", "{}").format(*digits[extra:])


def _unit(number_format: str) -> str:
    return "".join("".join(groups) for groups in _UNITS.findall(number_format)).strip(" ()-+")
