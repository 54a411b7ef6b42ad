"""The one place that reads users' tables: CSV as people save it, gzipped or not, and Parquet."""

import csv
import gzip
import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from rackwatch.core.errors import InputError

SUFFIXES = (".csv", ".csv.gz", ".parquet")
_HEADER_WITHIN = 50  # lines
_MOST_COLUMNS = 2000
_PARALLEL_BYTES = 50 << 20  # a parallel read cannot take line breaks inside quotes
_BEYOND = "beyond the header"
_SEPARATORS = ",;\t|"
_MISSING = "('', 'na', 'n/a', '#n/a', 'nan', 'null', 'none', 'unknown', '-')"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_CLEAR_DATES = ("%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%y", "%d/%m/%Y"), ("%m/%d/%y", "%m/%d/%Y")
_GROUPED = r"-?[1-9]\d?\d?[{}]\d\d\d"
_SAMPLE_CHARACTERS = 1 << 16  # from which the decimal mark is found
_BAD = re.compile(r"\[\[(.*)\]\]", re.DOTALL)


def connect(scratch: Path | None = None) -> duckdb.DuckDBPyConnection:
    """With `scratch`, tables spill to that folder, so memory does not grow with the input."""
    config: dict[str, Any] = {"memory_limit": "1GB", "autoinstall_known_extensions": False}
    connection = duckdb.connect(scratch / "tables.duckdb" if scratch else ":memory:", config=config)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def find_table(folder: Path, name: str) -> Path | None:
    found = [path for suffix in SUFFIXES if (path := folder / f"{name}{suffix}").exists()]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1].name} are both the {name} table: keep one")
    return found[0] if found else None


class Table:
    """Gives SQL for each column as text, a number or a time. A bad cell names itself."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        path: Path,
        required: Collection[str],
        aliases: Mapping[str, str] = {},
    ) -> None:
        self._connection, self.path, self._aliases = connection, path, aliases
        self._decimal = "."
        with self._errors():
            self.source = self._open(required)
            described = connection.sql(f"DESCRIBE FROM {self.source}").fetchall()
        self._types = {name: kind for name, kind, *_ in described}
        self.columns = {self._standard(name): name for name in self._types}
        for name in required:
            if name not in self.columns:
                raise InputError(f"{path} has no column {name!r}: it needs {', '.join(required)}")

    def text(self, column: str) -> str:
        if column not in self.columns:
            return "NULL::VARCHAR"
        return f"nullif(trim({_name(self.columns[column])}::VARCHAR), '')"

    def number(self, column: str, strict: bool = True) -> str:
        if self._types.get(self.columns.get(column, ""), "VARCHAR") != "VARCHAR":
            return f"TRY_CAST({_name(self.columns[column])} AS DOUBLE)"
        text = self.text(column)
        # Where the decimal mark is one of "." and ",", the other may be a thousands separator.
        grouped = f"^{_GROUPED.format(',' if self._decimal == '.' else '.')}$"
        value = f"TRY_CAST(replace({text}, ',', '.') AS DOUBLE)"
        value = f"if(regexp_matches({text}, '{grouped}'), NULL, {value})"
        if self._decimal == ".":
            value = f"coalesce(TRY_CAST({text} AS DOUBLE), {value})"  # the quick way first
        cure = "a plain number: write it as 1234.5, with no unit or thousands separator"
        return self._checked(column, value, cure) if strict else value

    def count(self, column: str) -> str:
        return f"nullif(greatest(TRY_CAST({self.number(column)} AS INT), 0), 0)"

    def flag(self, column: str) -> str:
        """As 1 or 0, or the share of the time."""
        word = f"lower({self.text(column)})"
        return (
            f"CASE WHEN {word} IN ('on', 'true', 'yes') THEN 1 "
            f"WHEN {word} IN ('off', 'false', 'no') THEN 0 "
            f"ELSE {self.number(column, strict=False)} END"
        )

    def time(self, column: str) -> str:
        """As Unix seconds."""
        text = self.text(column)
        if self._types.get(self.columns.get(column, ""), "").startswith(("TIMESTAMP", "DATE")):
            return f"epoch({_name(self.columns[column])})"
        seconds = f"TRY_CAST(replace({text}, ',', '.') AS DOUBLE)"
        unix = f"if({seconds} BETWEEN 1e8 AND 1e10, {seconds}, NULL)"
        zoned = f"regexp_replace({text}, '(T\\d\\d:\\d\\d)(Z|[+-][\\d:]+)$', '\\1:00\\2')"
        iso = f"if(regexp_matches({text}, '^\\d{{4}}[-/]'), TRY_CAST({zoned} AS TIMESTAMPTZ), NULL)"
        spelled = _parsed(text, (*_CLEAR_DATES, *self._slash_order(column)))
        cure = "a time: write it as 2026-03-10T20:00:00Z, or as Unix seconds"
        return self._checked(column, f"coalesce({unix}, epoch({iso}), epoch({spelled}))", cure)

    def rows(self, *expressions: str) -> list[tuple[Any, ...]]:
        """The expressions for each row that is not wholly empty."""
        found = self.run(f"SELECT {', '.join(expressions)} FROM {self.source}").fetchall()
        return [row for row in found if any(cell is not None for cell in row)]

    def run(self, query: str) -> duckdb.DuckDBPyConnection:
        with self._errors():
            self._connection.execute(f"CREATE OR REPLACE TEMP TABLE result AS {query}")
            return self._connection.execute("FROM result")

    def store(self, name: str, query: str) -> None:
        with self._errors():
            self._connection.execute(f"CREATE TABLE {name} AS {query}")

    def fail(self, column: str, problem: str) -> str:
        """SQL that stops the query with a message about this cell."""
        cell = f"coalesce(left({self.text(column)}, 60), '')"
        before, after = _literal(f"[[column {column}: '"), _literal(f"' {problem}]]")
        return f"error({before} || {cell} || {after})"

    def _checked(self, column: str, value: str, cure: str) -> str:
        present = f"lower({self.text(column)}) NOT IN {_MISSING}"
        return (
            f"coalesce({value}, CASE WHEN {present} THEN {self.fail(column, f'is not {cure}')} END)"
        )

    def _slash_order(self, column: str) -> tuple[str, ...]:
        text = self.text(column)
        day, month = _parsed("cell", _DAY_FIRST), _parsed("cell", _MONTH_FIRST)
        ((by_day, by_month, unclear),) = self.run(
            f"SELECT count({day}), count({month}), min(cell) FILTER ({day} != {month}) FROM "
            f"(SELECT DISTINCT {text} AS cell FROM {self.source}) "
            "WHERE regexp_matches(cell, '^\\d\\d?/')"
        ).fetchall()
        if unclear and by_day == by_month:
            raise InputError(
                f"{self.path}, column {column}: {unclear!r} could be day/month or month/day: "
                "write dates as 2026-03-10"
            )
        return _DAY_FIRST if by_day > by_month else _MONTH_FIRST

    def _open(self, required: Collection[str]) -> str:
        file = _literal(re.sub(r"[*?\[]", r"[\g<0>]", str(self.path.absolute())))
        if self.path.suffix == ".parquet":
            return f"read_parquet({file}, hive_partitioning = false)"
        skip, separator, header, sample = self._find_header(required)
        self._decimal = _decimal_mark(sample, separator)
        names = [cell.strip() or f"unnamed{place}" for place, cell in enumerate(header)]
        standard = [self._standard(name) for name in names]
        if len(names) > _MOST_COLUMNS:
            raise InputError(f"{self.path} has more than {_MOST_COLUMNS} columns")
        for name in standard:
            if standard.count(name) > 1:
                raise InputError(f"{self.path} has two columns for {name!r}: remove one")
        columns = ", ".join(f"{_literal(name)}: 'VARCHAR'" for name in (*names, _BEYOND))
        # sacct quotes nothing, and a job's name may hold any character.
        sacct = separator == "|" and "JobID" in names
        cure = "make JobName sacct's last field" if sacct else "quote text that holds separators"
        too_long = _literal(f"[[a row has more cells than the header: {cure}]]")
        spills = "false" if sacct and names[-1] == "JobName" else f"trim({_name(_BEYOND)}) != ''"
        quote = _literal("" if sacct else '"')
        # Lenient about line ends and short rows, but never about cells that would be dropped.
        return (
            f"(SELECT * EXCLUDE ({_name(_BEYOND)}) FROM read_csv({file}, columns = {{{columns}}}, "
            f"delim = {_literal(separator)}, skip = {skip}, header = true, "
            f"auto_detect = false, quote = {quote}, escape = {quote}, hive_partitioning = false, "
            "strict_mode = false, null_padding = true, "
            f"parallel = {self.path.stat().st_size > _PARALLEL_BYTES}) "
            f"WHERE if({spills}, error({too_long}), true))"
        )

    def _find_header(self, required: Collection[str]) -> tuple[int, str, list[str], str]:
        """The first line that names the required columns; title rows may come before it."""
        opener = gzip.open if self.path.suffix == ".gz" else open
        with opener(self.path, "rt", encoding="utf-8-sig") as file:
            lines = iter(lambda: file.readline(1 << 17), "")
            for number, line in enumerate(itertools.islice(lines, _HEADER_WITHIN)):
                for separator in _SEPARATORS:
                    cells = next(csv.reader([line], delimiter=separator), [])
                    if set(required) <= set(map(self._standard, cells)):
                        return number, separator, cells, file.read(_SAMPLE_CHARACTERS)
        raise InputError(f"{self.path} has no header row with the columns {', '.join(required)}")

    def _standard(self, name: str) -> str:
        name = re.sub(r"\s+", "_", name.strip().lower())
        return self._aliases.get(name, name)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:
            raise InputError(f"{self.path} is not UTF-8 text: save it as CSV UTF-8") from None
        except (duckdb.Error, OSError, EOFError, csv.Error) as error:
            if cell := _BAD.search(str(error).split("\n\n")[0]):
                raise InputError(f"{self.path}, {cell[1]}") from None
            reason = " ".join(str(error).split("Possible ")[0].split())[:300]
            raise InputError(f"{self.path} cannot be read: {reason}") from None


def _decimal_mark(sample: str, separator: str) -> str:
    """The mark that the first rows use where it cannot group thousands, else the customary one."""
    rows = csv.reader(sample.split("\n")[:-1], delimiter=separator)
    marks = {
        found[1]
        for cell in {cell.strip() for row in rows for cell in row}
        if (found := re.fullmatch(r"-?\d+([.,])\d+", cell))
        and not re.fullmatch(_GROUPED.format(".,"), cell)
    }
    return marks.pop() if len(marks) == 1 else "," if separator == ";" else "."


def _parsed(text: str, dates: tuple[str, ...]) -> str:
    formats = ", ".join(_literal(date + clock) for date in dates for clock in _CLOCKS)
    return f"try_strptime({text}, [{formats}])"


def _name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
