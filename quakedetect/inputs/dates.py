"""Dates as people write them. What could mean two times is an error, never a guess."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from quakedetect.config import LabelSettings
from quakedetect.errors import InputError
from quakedetect.inputs.columns import Column, Heading
from quakedetect.inputs.text import BLANKS, Row, TextTable

# Other abbreviations mean several zones, or are written all year for a clock that changes in summer.
_OFFSETS_H = {"UTC": 0, "GMT": 0, "UT": 0, "Z": 0, "JST": 9, "KST": 9}
_LOCAL = "local(time)?|lt|[jkhi]st|(ak|nz|ae|[pmce])[sd]t|[cew]es?t|nzt|wib|trt|tsi"
_ZONE = f"(in)?(iso(8601)?)?((?P<utc>(utc|gmt)[0-9]*|ut|z)|(?P<local>{_LOCAL}))?"
_OFFSET = re.compile(r"(?:UTC|GMT|^) ?([+-])(\d\d?)(?::?(\d\d))?\b", re.IGNORECASE)
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})[/.-](\d{4}|\d{2})(?!\d)")
_CLOCK_ONLY = re.compile(r"\d{1,2}:\d\d|\d{6}([.,]\d*)?$")
_CLOCK = re.compile(r"\d:\d\d|[T ]\d{4}|^\d{12}", re.IGNORECASE)
_TO_THE_MINUTE = re.compile(r"[T ]\d{1,2}:\d\d(?![:\d])")
_DATE_ALONE = re.compile(r"(\d+[-/.]\d+[-/.]\d+|\d{8})?")
_MIDNIGHT = re.compile(r"[T ]0?0:00(:00(\.0*)?)?$")  # which spreadsheets add to a date
_LONGEST_TEXT = 64
_SAME_TIME_S = 1.0  # two columns of one time may differ by their rounding


def time_column(spellings: str, prefix: str = "", resembles: str = "") -> Column:
    """A column of times, whose heading may end in a zone."""
    return Column(spellings, prefix, _ZONE, resembles, is_time=True)


SPAN_DATE_COLUMNS = {
    "start_date": Column("startdate begindate ondate", suffix=_ZONE),
    "end_date": Column("enddate stopdate offdate", suffix=_ZONE),
}


def part_columns(prefix: str) -> dict[str, Column]:
    """The columns over which a time may be spread. `prefix` is a pattern for what it is the time of."""
    return {
        "date": Column("date utcdate localdate fecha datum yyyymmdd yyymmdd", prefix, _ZONE),
        "year": Column("year yr yyyy yy", prefix),
        "month": Column("month mo mon mm", prefix, after=("year", "m")),
        "day": Column("day dy dd da", prefix, after=("month", "d")),
        "day_of_year": Column("dayofyear doy jday julday julianday"),
        "hour": Column("hour hours hr hh", prefix, _ZONE, after=("day day_of_year date", "h")),
        "minute": Column("minute minutes min mins mi mn", prefix, after=("hour", "mm m")),
        "second": Column("second seconds sec secs ss sc", prefix, after=("minute", "s")),
        "millisecond": Column("millisecond milliseconds msec", after=("second", "ms")),
        "microsecond": Column("microsecond microseconds usec"),
        "time_zone": Column("timezone tz utcoffset"),
    }


def read_times(
    table: TextTable, column: str, settings: LabelSettings, needs: str = "date"
) -> list[float | None]:
    """One column's times in seconds since 1970; blanks give None.

    `needs` is the least detail allowed: date, minute or second.
    """
    if column == "time" and "time" not in table.columns:
        if table.columns.keys() & {"hour", "minute", "second"}:
            table.require("hour", "minute", "second")
        elif table.rows and all(_DATE_ALONE.fullmatch(row.text("date")) for row in table.rows):
            table.require("time")
    times = _read(table, column, table.columns.get(column), settings, needs)
    for rival in table.reading.rivals.get(column, ()):
        try:
            others = _read(table, column, rival, settings, needs)
        except InputError:
            continue  # whatever it holds, it is not these times in full
        if any(a is not None and b is not None and abs(a - b) > _SAME_TIME_S for a, b in zip(times, others)):
            raise table.clash(column, rival)
    return times


def _read(
    table: TextTable, column: str, heading: Heading | None, settings: LabelSettings, needs: str
) -> list[float | None]:
    rows = table.rows
    gathered = [_gather(row, column, heading) for row in rows]
    texts = [text for text, _ in gathered]
    day_first = _is_day_first(rows, texts, settings)
    if needs == "second" and any(texts) and all(_TO_THE_MINUTE.search(text) for text in texts if text):
        raise rows[0].error("the times have no seconds, which a spreadsheet may have dropped; restore them")
    beside = [table.columns.get(name) for name in ("hour", f"{column}_date", "date")]
    zoned = next((h for h in (heading, *beside) if h and (h.is_utc or h.is_local)), None)
    times: list[float | None] = []
    for row, (text, further_s) in zip(rows, gathered):
        try:
            moment = _parse(text, day_first, needs != "date") + timedelta(seconds=further_s) if text else None
            if moment and moment.tzinfo is None:
                moment = moment.replace(tzinfo=_zone(row, zoned, settings))
                if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                    raise row.error(
                        f"{text} is ambiguous in {moment.tzinfo}, "
                        "where the clocks changed; add its UTC offset"
                    )
            times.append(moment.timestamp() if moment else None)
        except ValueError, ArithmeticError, Warning:
            raise row.error(f"cannot read the time {text!r}; write it like 2024-03-01T12:30:05.2") from None
    return times


def _zone(row: Row, heading: Heading | None, settings: LabelSettings) -> tzinfo:
    """Of a time that states none: by its heading, else by the row's zone column, else by the settings."""
    if heading and (offset := _OFFSET.search(heading.read_as)):
        return _fixed_zone(offset)
    if heading and heading.is_utc:
        return UTC
    if row.has("time_zone"):
        name = row.text("time_zone")
        if offset := _OFFSET.fullmatch(name):
            return _fixed_zone(offset)
        if name.upper() in _OFFSETS_H:
            return timezone(timedelta(hours=_OFFSETS_H[name.upper()]))
        try:
            return ZoneInfo(name)
        except KeyError, ValueError, OSError:
            raise row.error(
                f"the time zone {name!r} is unknown; write it like +09:00 or Asia/Tokyo"
            ) from None
    if heading and (hours := _OFFSETS_H.get(heading.read_as.upper().strip(")] ")[-3:])):
        return timezone(timedelta(hours=hours))
    if heading and settings.time_zone == "UTC":
        raise row.table.error(
            f"the column {heading.text!r} is in local time; set labels.time_zone, to a name like Asia/Tokyo"
        )
    return ZoneInfo(settings.time_zone)


def _fixed_zone(offset: re.Match[str]) -> tzinfo:
    return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))


def _gather(row: Row, column: str, heading: Heading | None) -> tuple[str, float]:
    """The cell joined with the date or the parts that other columns hold, and seconds still to add."""
    text = row.cell(heading.position) if heading else ""
    text = "" if text.lower() in BLANKS else text
    own_date = row.text(f"{column}_date") if row.has(f"{column}_date") else ""
    if not text and column != "time":
        return own_date, 0
    if not text and row.has("hour"):
        text = f"{_whole(row, 'hour', 0, 23)}:{_whole(row, 'minute', 0, 59):02}"
    elif not text:
        text = _date(row)
    if _CLOCK_ONLY.match(text):
        text = f"{_MIDNIGHT.sub('', own_date or _date(row))} {text}".strip()
    if column != "time":
        return text, 0
    further_s = sum(
        _whole(row, part, 0, per_s - 1) / per_s
        for part, per_s in (("millisecond", 1000), ("microsecond", 1_000_000))
        if row.has(part) and not re.search(r":\d\d[.,]\d", text)
    )
    if row.has("second") and re.search(r"[T ]\d\d?:\d\d$", text):
        # Relocation moves the seconds a little past either end of their minute.
        return f"{text}:00", further_s + (row.number("second", -60, 120) or 0)
    if not heading and row.has("hour"):
        raise row.error("the second is blank; fill it in or delete the row")
    return text, further_s


def _date(row: Row) -> str:
    if row.has("date") or not row.has("year"):
        return row.text("date") if row.has("date") else ""
    year = _whole(row, "year", 1000, 9998)
    if row.has("day_of_year") and not row.has("month"):
        return f"{datetime(year, 1, 1) + timedelta(days=_whole(row, 'day_of_year', 1, 366) - 1):%Y-%m-%d}"
    month = row.text("month") if row.text("month").isalpha() else f"{_whole(row, 'month', 1, 12):02}"
    return f"{year}-{month}-{_whole(row, 'day', 1, 31):02}"


def _whole(row: Row, column: str, low: int, high: int) -> int:
    if column not in row.table.columns:
        row.table.require(column)
    value = row.number(column, low, high)
    if value is None or not value.is_integer():
        raise row.error(f"the {column} {row.text(column)!r} is not a whole number; correct it")
    return int(value)


def _is_day_first(rows: Sequence[Row], texts: Sequence[str], settings: LabelSettings) -> bool:
    if settings.date_order:
        return settings.date_order == "day-first"
    dated = [(row, match) for row, text in zip(rows, texts) if (match := _YEAR_LAST.match(text))]
    for row, match in dated:
        if len(match[4]) == 2:
            raise row.error(f"{match[0]} is ambiguous; write the year in full or set labels.date_order")
        if int(match[1]) > 12 or int(match[3]) > 12:
            return int(match[1]) > 12
    for row, match in dated:
        if int(match[1]) != int(match[3]):
            raise row.error(
                f"the date {match[0]} is ambiguous; set labels.date_order to day-first or month-first"
            )
    return True


def _parse(text: str, day_first: bool, needs_clock: bool) -> datetime:
    if len(text) > _LONGEST_TEXT:
        raise ValueError(text)
    if re.fullmatch(r"1\d{12}", text):  # milliseconds since 1970
        return datetime.fromtimestamp(int(text) / 1000, UTC)
    if re.fullmatch(r"\d{9,10}([.,]\d*)?", text):
        return datetime.fromtimestamp(float(text.replace(",", ".")), UTC)
    if re.fullmatch(r"\d{5}[.,]\d{6,}" if needs_clock else r"\d{5}([.,]\d+)?", text):  # a spreadsheet's days
        return datetime(1899, 12, 30) + timedelta(days=float(text.replace(",", ".")))
    if needs_clock and not _CLOCK.search(text):
        raise ValueError(text)
    if match := _YEAR_LAST.match(text):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = datetime.strptime(match[4], "%y").year if len(match[4]) == 2 else match[4]
        text = f"{year}-{month:0>2}-{day:0>2}{text[match.end() :]}"
        datetime.fromisoformat(text[:10])  # dateutil would swap an impossible month with the day
    # Without its T, ISO's reader would take the first digit of the clock for one.
    text = re.sub(r"^(\d{8})(?=\d{4}(\d\d([.,]\d*)?)?$)", r"\1T", text)
    if sixty := re.search(r"(?<=\d:\d\d:)60", text):  # bulletins round 59.96 up
        return _parse(f"{text[: sixty.start()]}59{text[sixty.end() :]}", day_first, True) + timedelta(
            seconds=1
        )
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _parse_freely(text)


def _parse_freely(text: str) -> datetime:
    from dateutil import parser

    # dateutil reads UTC+2 the POSIX way, as two hours behind.
    text = re.sub(r"(UTC|GMT) ?(?=[+-]\d)", "", text, flags=re.IGNORECASE)
    with warnings.catch_warnings(action="error"):
        first, second = (parser.parse(text, default=datetime(2000 + n, n, n)) for n in (1, 3))
    if first != second:
        raise ValueError("part of the date is missing")
    return first
