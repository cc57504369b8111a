"""Tables as people save them: any usual separator, letter case and number format, under any title."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from quakedetect.errors import InputError
from quakedetect.inputs.columns import IGNORED, METRES_PER_UNIT, Heading, Reading, Vocabulary, squashed
from quakedetect.runtime.progress import log, some

Record = tuple[int, list[str]]  # a line's number and its cells
BLANKS = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "nat"}
_SEPARATORS = ",;\t| "
_HEADER_WITHIN_LINES = 100
_LONGEST_HEADER = 10_000  # characters
_MOST_LINES_IN_CELL = 4  # a cell with more has swallowed rows, after a stray quotation mark
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
# Comments, rules, and what the data centres' search pages put round their tables. But a
# spreadsheet's error, such as #DIV/0!, is a cell.
NOT_A_ROW = re.compile(
    r"\s*+(#(?!N/A|DIV/0!|[A-Z]+[!?])|[-=+|:\s]{3,}$|```|</?\w+>|Number of events)", re.IGNORECASE
)
_FROM_FULL_WIDTH = {0xFF01 + n: ord("!") + n for n in range(94)}  # as East Asian keyboards type ASCII
_DATE_THEN_CLOCK = re.compile(r"(\d[-/.]\d\d?[-/.]\d+) +(\d\d?:\d\d)")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL = re.compile(r"[-+]?\d+([.,])\d+")


def as_cell(text: str) -> str:
    """Keep a spreadsheet from running the text as a formula."""
    return "'" + text if text.startswith(_FORMULA_START) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell.startswith(_FORMULA_START, 1) else cell


def read_text(path: Path) -> str:
    """A file's text, with plain line ends."""
    from bs4 import UnicodeDammit

    content = path.read_bytes()
    text = content and UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    return io.StringIO(text or "", newline=None).read().replace("\0", "")


@dataclass(frozen=True, slots=True)
class Row:
    table: TextTable
    line: int
    cells: list[str]

    @property
    def place(self) -> str:
        return f"{self.table.path}, {self.table.counted_in} {self.line}"

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")

    def cell(self, position: int) -> str:
        cell = from_cell(self.cells[position].strip()) if position < len(self.cells) else ""
        return cell if cell.isascii() else cell.translate(_FROM_FULL_WIDTH)

    def text(self, column: str) -> str:
        """The cell as it is written; empty if the table lacks the column."""
        heading = self.table.columns.get(column)
        return self.cell(heading.position) if heading else ""

    def has(self, column: str) -> bool:
        return self.text(column).lower() not in BLANKS

    def number(self, column: str, low: float, high: float) -> float | None:
        """The cell's value, which must lie from `low` to `high`; None if it is blank."""
        return self._number(column, self.text(column), low, high) if self.has(column) else None

    def length(self, column: str, unit: str, low: float, high: float) -> float | None:
        """Like `number`, in `unit`, from whatever other unit the cell or its heading states."""
        if not self.has(column):
            return None
        text, heading = self.text(column), self.table.columns[column]
        own_unit = text.lstrip("0123456789+-\N{MINUS SIGN}., \N{NO-BREAK SPACE}")
        if own_unit.lower() in METRES_PER_UNIT:
            text, stated = text.removesuffix(own_unit), own_unit.lower()
        else:
            stated = heading.unit
        per_unit = METRES_PER_UNIT[unit] / METRES_PER_UNIT[stated or unit]
        other = f"{column}_{'m' if unit == 'km' else 'km'}"
        hint = (
            "" if stated else f". If it is not in {unit}, {self.table.vocabulary.remedy(heading.text, other)}"
        )
        return self._number(column, text, low * per_unit, high * per_unit, hint) / per_unit

    def _number(self, column: str, text: str, low: float, high: float, hint: str = "") -> float:
        plain = re.sub(r"\s|['\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3})", "", text)
        plain = plain.replace("\N{MINUS SIGN}", "-")
        if "," in plain and "." in plain:
            plain = plain.replace(min(",.", key=plain.index), "")
        elif (match := _MAY_BE_THOUSANDS.fullmatch(plain)) and low <= int(
            plain.replace(match[1], "")
        ) <= high:
            mark, decimal_marks = match[1], self.table.decimal_marks
            if decimal_marks and mark not in decimal_marks:
                plain = plain.replace(mark, "")
            elif len(decimal_marks) != 1 and "," in (mark, *decimal_marks):
                name = "comma" if mark == "," else "point"
                raise self.error(
                    f"{column} {text} could have a decimal or a thousands {name}; write it without"
                )
        try:
            value = float(plain.replace(",", ".").replace("_", " "))
        except ValueError:
            raise self.error(f"{column} {text!r} is not a number; correct it") from None
        if not (math.isfinite(value) and low <= value <= high):
            raise self.error(f"{column} {text} is outside {low:g} to {high:g}; correct it{hint}")
        return value


@dataclass(frozen=True)
class TextTable:
    """Rows under headings, from delimited text or from a format that has been cut into cells."""

    path: Path
    vocabulary: Vocabulary
    header: Sequence[str]
    reading: Reading
    records: Iterable[Record]  # read once, when the rows are first needed
    header_line: int = 0  # 0 if the headings come from the format, not from the file
    format: str = "a table"
    counted_in: str = "line"

    @classmethod
    def find(
        cls, path: Path, text: str, vocabulary: Vocabulary, renames: Mapping[str, str]
    ) -> TextTable | None:
        """The table under the line that has the most known headings. None if no line looks like a header."""
        if text.lstrip().startswith("<?xml"):
            return None
        lines = text.split("\n", _HEADER_WITHIN_LINES)
        best: tuple[Reading, list[str], int, str] | None = None
        for number, line in enumerate(lines[:_HEADER_WITHIN_LINES], 1):
            for separator in filter(f",{line}".__contains__, _SEPARATORS):
                header = next(_split(line[:_LONGEST_HEADER].lstrip("#% "), separator), [])
                if separator == " ":
                    header = _with_units_joined(header)
                # A column's number names it in any line, so that cannot tell which line is the header.
                reading = vocabulary.read(header, {k: v for k, v in renames.items() if not k.isdigit()})
                # Titles are words between spaces too, so those must largely be column names.
                n_known = len(reading.columns)
                is_plausible = separator != " " or n_known > len(header) / 2 or n_known >= len(header) / 4 + 2
                if is_plausible and n_known > (len(best[0].columns) if best else 0):
                    best = reading, header, number, separator
        if best is None:
            return None
        _, header, number, separator = best
        body = "\n".join(lines[number:])
        records = _records(path, body, header, number, separator)
        reading = vocabulary.read(header, renames)
        return cls(path, vocabulary, header, reading, records, number)

    @property
    def columns(self) -> dict[str, Heading]:
        return self.reading.columns

    @cached_property
    def rows(self) -> list[Row]:
        return [Row(self, line, cells) for line, cells in self.records]

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The point, the comma or both, as the cells that cannot be read in two ways use them."""
        angles = {self.columns[name].position for name in ("latitude", "longitude") if name in self.columns}
        return {
            match[1]
            for row in self.rows
            for position in (heading.position for heading in self.columns.values())
            if (match := _DECIMAL.fullmatch(row.cell(position)))
            and (position in angles or not _MAY_BE_THOUSANDS.fullmatch(match[0]))
        }

    def with_columns(self, columns: dict[str, Heading]) -> TextTable:
        """The same rows, with their columns taken otherwise."""
        records = [(row.line, row.cells) for row in self.rows]
        return replace(self, reading=self.reading._replace(columns=columns), records=records)

    def filled_cells(self, position: int) -> list[str]:
        return [cell for row in self.rows if (cell := row.cell(position)).lower() not in BLANKS]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}{f', line {self.header_line}' if self.header_line else ''}: {problem}")

    def doubt(self, position: int, column: str) -> InputError:
        """The error for an unknown heading that looks as if it held `column`."""
        heading = self.header[position].strip() or str(position + 1)
        otherwise = f"map it to {IGNORED}" if self.vocabulary.setting else "remove it"
        return self.error(
            f"the column {heading!r} is not understood, and may hold the {column.replace('_', ' ')}; "
            f"if so, {self.vocabulary.remedy(heading, column)}; if not, {otherwise}"
        )

    def clash(self, column: str, rival: Heading) -> InputError:
        """The error for two columns that claim one meaning and differ."""
        best = self.columns[column]
        key = rival.text if squashed(rival.text) != squashed(best.text) else str(rival.position + 1)
        setting = self.vocabulary.setting
        return self.error(
            f"the columns {best.text!r} and {rival.text!r} both give the {column}, and differ; remove one"
            + (
                f", or leave it out with a setting such as {setting}: {{{key!r}: {IGNORED}}}"
                if setting
                else ""
            )
        )

    def require(self, *columns: str) -> None:
        """Raise InputError if one of these is missing, or if any column is in doubt."""
        for name, column in self.vocabulary.columns.items():
            found = self.columns.get(name)
            # A plain "time" may be that of the last update, if another column looks like the real one.
            if column.resembles and (not found or (column.is_time and not found.is_explicit)):
                for position in self.reading.unknown:
                    if re.match(column.resembles, squashed(self.header[position])) and self.filled_cells(
                        position
                    ):
                        raise self.doubt(position, name)
            for rival in () if column.is_time else self.reading.rivals.get(name, ()):
                if any(row.cell(rival.position) != row.text(name) for row in self.rows):
                    raise self.clash(name, rival)
        if missing := [column for column in columns if column not in self.columns]:
            setting = f", or map one with {self.vocabulary.setting}" if self.vocabulary.setting else ""
            raise self.error(
                f"the header has no {' or '.join(missing)} column; add or rename one{setting} "
                f"(found: {some([heading.strip() for heading in self.header], 30)})"
            )

    @property
    def is_plain(self) -> bool:
        """Whether every column is read, and under its own name and unit."""
        is_whole = bool(self.header_line) and len(self.columns) == len(self.header)
        return is_whole and all(_is_own_name(*column) for column in self.columns.items())

    def explain(self, *notes: str) -> None:
        """Log how the table was read."""
        read = [_describe(*column) for column in sorted(self.columns.items(), key=lambda c: c[1].position)]
        used = {heading.position for heading in self.columns.values()}
        unused = [text.strip() for position, text in enumerate(self.header) if position not in used]
        parts = [
            f"{self.format} of {len(self.rows)} row{'s' * (len(self.rows) != 1)} with {', '.join(read)}",
            *notes,
        ]
        if unused := list(filter(None, unused)):
            parts.append(f"not used: {some(unused)}")
        log.info("read %s as %s", self.path, "; ".join(parts))


def _is_own_name(column: str, heading: Heading) -> bool:
    return squashed(heading.text) == squashed(column + heading.unit)


def _describe(column: str, heading: Heading) -> str:
    is_length = heading.unit in METRES_PER_UNIT
    what = f"{column} in {heading.unit}" if is_length else column
    is_evident = _is_own_name(column, heading) and (is_length or not heading.unit)
    return what if is_evident else f"{what} from {heading.text!r}"


def _split(text: str, separator: str) -> Iterator[list[str]]:
    lines: Iterable[str] = io.StringIO(text)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _with_units_joined(words: Sequence[str]) -> list[str]:
    """Between spaces, the (km) of Depth (km) is no heading of its own."""
    header: list[str] = []
    for word in words:
        if header and word.startswith(("(", "[")):
            header[-1] += f" {word}"
        else:
            header.append(word)
    return header


def _records(path: Path, body: str, header: list[str], header_line: int, separator: str) -> Iterator[Record]:
    reader = _split(body, separator)
    try:
        for cells in reader:
            line = header_line + reader.line_num  # type: ignore[attr-defined]
            if not "".join(cells).strip() or NOT_A_ROW.match(separator.join(cells)) or cells == header:
                continue
            if separator == " " and len(cells) > len(header):
                joined = _DATE_THEN_CLOCK.sub("\\1\0\\2", " ".join(cells)).split(" ")
                cells = [cell.replace("\0", " ") for cell in joined]
            if "".join(cells[len(header) :]).strip():
                problem = f"more cells than the header; quote any that hold {separator!r}"
            elif separator == " " and len(cells) < len(header):
                problem = "fewer cells than the header; separate the columns with commas"
            elif any(cell.count("\n") >= _MOST_LINES_IN_CELL for cell in cells):
                problem = "a quotation mark above is never closed; remove it"
            else:
                yield line, cells
                continue
            raise InputError(f"{path}, line {line}: {problem}")
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}); save it as CSV") from None
