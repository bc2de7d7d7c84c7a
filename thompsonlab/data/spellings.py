"""The ways people write numbers, yes and no, and times, as SQL that reads a cell of text.

Each function gives one or more SQL parsers. A parser gives NULL for a cell that it cannot read, and
one parser must read the whole column.
"""

import re

MISSING_MARKS = "('na', 'n/a', '#n/a', 'nan', 'null', 'none', '-', '–', '—', '?', '.')"
SECONDS_A_DAY = 86_400
SERIAL_1970 = 25_569  # 1970-01-01, as spreadsheets count days

_ZEROS = "([.,]0*)?(e[+-]?0+)?"  # what may follow a whole number
_CLOCKS = (
    *("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"),
    *(" %H:%M %z", " %H:%M:%S %z"),
)
# A year of two digits comes first, since %Y would take 24 for the year 24.
_NAMED_MONTHS = [
    date + year
    for year in ("%y", "%Y")
    for date in ("%d/%b/", "%d %b ", "%d %B ", "%b %d ", "%B %d ")
]
_ISO_VARIANTS = [
    *(f"%Y%m%dT%H%M%S{fraction}{zone}" for fraction in ("", ".%f") for zone in ("", "Z", "%z")),
    *("%Y-%m-%d %H:%M:%S %z", "%Y-%m-%d %H:%M:%S.%f %z", "%Y-%m-%d %H:%M %z"),
    *("%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M:%S.%f %p", "%Y-%m-%d %I:%M %p"),
]


def filled(cell: str) -> str:
    """Whether a cell of text is neither empty nor marked as missing."""
    return f"{cell} != '' AND lower({cell}) NOT IN {MISSING_MARKS}"


def plain_number(cell: str) -> str:
    """A number as programs write it. DuckDB would also take 18_24, which is a range."""
    return f"(CASE WHEN NOT contains({cell}, '_') THEN try_cast({cell} AS DOUBLE) END)"


def numbers(cell: str, separator: str) -> list[str]:
    """Parsers for a decimal point, and for a decimal comma, either with grouped digits."""
    bare = f"regexp_replace(replace({cell}, '−', '-'), '^''|^[$€£] ?| ?[$€£%]$', '', 'g')"
    unit = f"CASE WHEN suffix({cell}, '%') THEN 100 ELSE 1 END"

    def grouped(group: str, point: str) -> str:
        marks = f"[{group} \u00a0\u202f''’]"
        shape = rf"[+-]?([1-9]\d{{0,2}}({marks}\d{{3}})+|\d*)([{point}]\d*)?([eE][+-]?\d+)?"
        digits = f"replace(regexp_replace({bare}, '{marks}', '', 'g'), '{point}', '.')"
        value = f"try_cast({digits} AS DOUBLE) / {unit}"
        return f"CASE WHEN regexp_full_match({bare}, '{shape}') THEN {value} END"

    # In a comma-separated file, a point never groups thousands.
    return [grouped(",", "."), grouped("" if separator == "," else ".", ",")]


def binary(cell: str) -> str:
    """1 or 0 from 1/0, true/false or yes/no."""
    return f"""CASE
        WHEN {cell} = '1' THEN 1.0::DOUBLE WHEN {cell} = '0' THEN 0.0::DOUBLE
        WHEN regexp_full_match({cell}, '(?i)true|yes|t|y|1{_ZEROS}') THEN 1.0::DOUBLE
        WHEN regexp_full_match({cell}, '(?i)false|no|f|n|0{_ZEROS}') THEN 0.0::DOUBLE END"""


def iso_time(cell: str, name: str) -> str:
    """Days since 1970 from a time that starts with its year, or from a time in seconds or finer.

    Six digits are YYYYWW or YYYYMM in a column named for weeks or months, and five are a
    spreadsheet's serial day in one named for dates. Any other small number is a time in the user's
    own unit, and stays as it is.
    """
    number = plain_number(cell)
    dashed = rf"regexp_replace({cell}, '^(\d{{4}})[/.](\d+)[/.]', '\1-\2-')"
    six_digits = number
    serial = SERIAL_1970 if re.search(r"(?<![a-z])date", name.lower()) else 0
    if "week" in name.lower():
        new_year = _days(f"make_date(floor({number} / 100)::INT, 1, 1)")
        six_digits = f"{new_year} + 7 * ({number} % 100 - 1)"
    elif "month" in name.lower():
        six_digits = _days(f"try_strptime({cell}, '%Y%m')")
    return f"""CASE
        WHEN {number} IS NULL THEN CASE
            WHEN regexp_full_match({cell}, '\\d{{4}}-\\d\\d')
                THEN {_days(f"try_strptime({cell}, '%Y-%m')")}
            WHEN regexp_matches({cell}, '^\\d{{4}}-W')
                THEN {_days(f"try_strptime({cell}, '%G-W%V')")}
            WHEN regexp_matches({cell}, '(?i)^\\d{{8}}T|^\\d{{4}}[-/].*:.*( [+-][\\d:]+| [AP]M)$')
                THEN {_days(f"try_strptime({dashed}, {_ISO_VARIANTS})")}
            WHEN regexp_matches({cell}, '^\\d{{4}}[-/.]')
                THEN {_days(f"try_cast({dashed} AS TIMESTAMPTZ)")} END
        WHEN regexp_full_match({cell}, '(19|20)\\d{{4}}') THEN {six_digits}
        WHEN regexp_full_match({cell}, '(19|20)\\d{{6}}')
            THEN {_days(f"try_strptime({cell}, '%Y%m%d')")}
        WHEN regexp_full_match({cell}, '(19|20)\\d{{12}}') THEN {compact_time(cell)}
        WHEN {number} > 1e17 THEN {number} / {SECONDS_A_DAY}e9
        WHEN {number} > 1e14 THEN {number} / {SECONDS_A_DAY}e6
        WHEN {number} > 1e11 THEN {number} / {SECONDS_A_DAY}e3
        WHEN {number} > 1e8 THEN {number} / {SECONDS_A_DAY}
        WHEN {number} BETWEEN 30000 AND 99999 THEN {number} - {serial}
        ELSE {number} END"""


def compact_time(cell: str) -> str:
    """Days since 1970 from digits alone, from YYYYMMDDHH down to milliseconds.

    One such cell may be a Unix time by chance, but hardly a whole column of them.
    """
    moment = f"try_strptime(rpad({cell}, 17, '0'), '%Y%m%d%H%M%S%g')"
    shape = r"(19|20)(\d{8}|\d{10}|\d{12}|\d{15})"
    return f"CASE WHEN regexp_full_match({cell}, '{shape}') THEN {_days(moment)} END"


def abbreviated_zone(cell: str) -> str:
    """Whether a time ends in a zone such as BST or CST, which is ambiguous."""
    ending = rf"regexp_extract(upper({cell}), ':\d\d(?:\.\d+)?(?: ?[AP]M)? ?([A-Z]{{2,5}})$', 1)"
    return f"{ending} NOT IN ('', 'UTC', 'GMT', 'AM', 'PM')"


def local_times(cell: str) -> list[str]:
    """Days since 1970 from dates with the month first, the day first, or the month's name."""
    ignored = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |,| (UTC|GMT)$"
    bare = f"regexp_replace({cell}, '{ignored}', '', 'g')"
    tidy = rf"regexp_replace({bare}, '^(\w+)[-.](\w+)[-.]', '\1/\2/')"

    def parser(*dates: str) -> str:
        formats = [date + clock for date in dates for clock in _CLOCKS]
        return _days(f"try_strptime({tidy}, {formats})")

    month_first = parser("%m/%d/%y", "%m/%d/%Y")
    dotted = rf"regexp_matches({cell}, '^\d+\.')"  # dots always put the day first
    return [
        f"CASE WHEN NOT {dotted} THEN {month_first} END",
        parser("%d/%m/%y", "%d/%m/%Y"),
        parser(*_NAMED_MONTHS),
    ]


def _days(moment: str) -> str:
    return f"epoch({moment}) / {SECONDS_A_DAY}"
