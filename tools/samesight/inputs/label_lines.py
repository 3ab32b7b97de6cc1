"""Class names from text with a line for each: a table with a header, numbered lines, or plain ones."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

_Pairs = Iterable[tuple[Any, Any]]
_Line = tuple[int, str]

# In order of preference. "label" and "class" hold the name, unless a better column does.
_NAME_COLUMNS = (
    "displayname",
    "name",
    "classname",
    "labelname",
    "categoryname",
    "label",
    "class",
    "category",
)
_ID_COLUMNS = ("id", "classid", "labelid", "categoryid", "index", "idx", "label", "class", "category")
_MOST_TITLE_ROWS = 10

_ID = r"""["']?(?P<id>\d{1,9})(?:\.0)?["']?"""
_ID_FIRST = re.compile(_ID + r"(?:[^\S\t]*(?P<separator>[,;:|=\t])|\.?\s)\s*(?P<name>\S.*)")
_ID_LAST = re.compile(r"(?P<name>.+)(?P<separator>[,;:|=\t])[^\S\t]*" + _ID)
_PLURAL = "(labels|names|classes|categories)"
_TITLE = re.compile(rf"(?i)(class|label|category)[ _](names?|labels)|{_PLURAL}|.*:")
_TITLE_OR_CLASS = re.compile(rf"(?i)id|label|name|class|category|.* {_PLURAL}")
_MARKS = (r"[A-Z]", r"\d", r"[#*=(\[]|//")
_NO_CLASS = re.compile(r"(?i)[\W_]*(background|bg|n/a|none|unknown|unlabell?ed|void)[\W_]*")
_NAMES_THAT_SHOW_A_STYLE = 15


def from_lines(text: str) -> _Pairs:
    """Pairs of id and name. Raises `ValueError` where the text could mean two things."""
    lines = text.split("\n")
    for skipped, line in enumerate(lines[:_MOST_TITLE_ROWS]):
        for separator in ",;\t|":
            columns = [re.sub(r"[\W_]", "", cell).lower() for cell in line.split(separator)]
            if _is_header(columns):
                return _from_table("\n".join(lines[skipped + 1 :]), separator, columns)
    rows = [
        (number, line.strip()) for number, line in enumerate(lines, 1) if not re.match(r"\s*#(\s|$)", line)
    ]
    filled = [(number, line) for number, line in rows if line.strip(',;\t" ')]
    return _numbered(filled) or enumerate(_plain_names(rows, filled))


def _is_header(columns: list[str]) -> bool:
    """One known word is not enough: "label, tag" is a class of ImageNet's."""
    known = {column for column in columns if column in _NAME_COLUMNS + _ID_COLUMNS}
    return len(columns) > 1 and ("name" in known or (len(known) > 1 and not known.isdisjoint(_NAME_COLUMNS)))


def _from_table(body: str, separator: str, columns: list[str]) -> Iterator[tuple[Any, Any]]:
    name = next(column for column in _NAME_COLUMNS if column in columns)
    key = next((column for column in _ID_COLUMNS if column in columns and column != name), None)
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
    rows = (row for row in reader if "".join(row).strip() and not row[0].startswith("# "))
    for position, row in enumerate(rows):
        if "".join(row[len(columns) :]).strip():
            raise ValueError(
                f"the row {separator.join(row)!r:.60} has more cells than the header; quote its name"
            )
        cells = dict(zip(columns, row, strict=False))
        yield cells.get(key, "").strip().removesuffix(".0") if key else position, cells.get(name)


def _numbered(filled: list[_Line]) -> list[tuple[str, str]]:
    for pattern in (_ID_FIRST, _ID_LAST):
        matches = [pattern.fullmatch(line) for _, line in filled]
        numbered = [match for match in matches if match]
        if 2 * len(numbered) > len(filled) or (numbered and numbered[0]["id"] == "0"):
            title_rows = matches.index(numbered[0])
            if None in matches[title_rows:]:
                raise ValueError(f"line {filled[matches.index(None, title_rows)][0]} lacks an id or a name")
            _check_numbers_are_ids(numbered)
            return [(match["id"], _cell(match["name"], match["separator"])) for match in numbered]
    return []


def _check_numbers_are_ids(numbered: list[re.Match[str]]) -> None:
    """In "30 km/h" and "50 km/h", the numbers are part of the names."""
    spaced = not any(match["separator"] for match in numbered)
    repeated = 2 * len({match["name"] for match in numbered}) <= len(numbered)
    if spaced and repeated and min(int(match["id"]) for match in numbered) > 1:
        raise ValueError(f"in {numbered[0][0]!r:.60}, the number may be an id or part of the name")


def _plain_names(rows: list[_Line], filled: list[_Line]) -> list[str]:
    """Here a name's position is its id, so a line that may or may not count is refused."""
    if filled and _TITLE.fullmatch(filled[0][1]):
        filled = filled[1:]
    if filled and (_TITLE_OR_CLASS.fullmatch(filled[0][1]) or _stands_out([line for _, line in filled])):
        raise ValueError(
            f"line {filled[0][0]}, {filled[0][1]!r:.60}, may be a title or a class; delete a title"
        )
    if not filled:
        return []
    if len(filled) == 1 and "," in filled[0][1].rstrip(","):
        raise ValueError("its only line may be one class or several; give each class a line")
    numbers = {number for number, _ in filled}
    empty = [number for number, _ in rows if filled[0][0] < number < filled[-1][0] and number not in numbers]
    double_spaced = not any(number + 1 in numbers for number in numbers)
    if empty and not double_spaced:
        raise ValueError(f"line {empty[0]} is empty; delete it, or write n/a there if its id is unused")
    return [_cell(line, None) for _, line in filled]


def _stands_out(lines: list[str]) -> bool:
    """Whether the first alone, of many, has capitals, digits or punctuation."""
    first, *rest = lines
    if len(rest) < _NAMES_THAT_SHOW_A_STYLE or _NO_CLASS.fullmatch(first):
        return False
    return any(re.search(mark, first) and not any(re.search(mark, line) for line in rest) for mark in _MARKS)


def _cell(text: str, separator: str | None) -> str:
    """A name without the quotes and the empty cells that a spreadsheet puts around it."""
    text = text.strip().rstrip(",;").strip()
    if text.startswith('"'):
        return next(csv.reader([text], delimiter=separator or ","))[0]
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text
