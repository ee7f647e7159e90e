"""Lets a model explore a SQLite database, and never change it.

    TWISTED_MCP_SQLITE=shop.db twistd mcp --toolset twisted_mcp.examples.sqlite

With no file named it serves a small sample.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from math import isinf
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

import attrs
from annotated_types import Interval
from twisted.enterprise.adbapi import ConnectionPool
from twisted.internet.defer import Deferred

from twisted_mcp import Call, Link, ToolError, Toolset
from twisted_mcp.examples._sqliteview import view

T = TypeVar("T")
Cell = str | int | float | None

MAX_ROWS = 1000
MAX_CELL_CHARACTERS = 10_000
MAX_RESULT_CHARACTERS = 1_000_000
MAX_MEMORY_BYTES = 256 * 2**20
_HARMLESS_PRAGMAS = {
    "table_info",
    "table_xinfo",
    "foreign_key_list",
    "index_list",
    "index_info",
    "data_version",
}
_FORBIDDEN = {sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT}
_SAMPLE = """
CREATE TABLE planets (name TEXT PRIMARY KEY, radius_km REAL NOT NULL, year_days REAL NOT NULL);
INSERT INTO planets VALUES ('Mercury', 2439.7, 88.0), ('Venus', 6051.8, 224.7),
    ('Earth', 6371.0, 365.3), ('Mars', 3389.5, 687.0), ('Jupiter', 69911, 4332.6);
CREATE TABLE moons (name TEXT PRIMARY KEY, planet TEXT NOT NULL REFERENCES planets, found INTEGER);
INSERT INTO moons VALUES ('Moon', 'Earth', NULL), ('Phobos', 'Mars', 1877),
    ('Deimos', 'Mars', 1877), ('Io', 'Jupiter', 1610), ('Europa', 'Jupiter', 1610),
    ('Ganymede', 'Jupiter', 1610);
"""


@attrs.frozen
class Column:
    """One column of a table or a view."""

    name: str
    type: str
    nullable: bool
    primaryKey: bool


@attrs.frozen
class Rows:
    """The answer to a query.

    @ivar truncated: Whether there were more rows than these.
    """

    columns: list[str]
    rows: list[list[Cell]]
    truncated: bool


@attrs.define
class Database:
    """The database in the file at `path`, or the sample."""

    path: Path | None = None
    _pool: ConnectionPool = attrs.field(init=False)

    tools = Toolset("sqlite", instructions="A read-only SQLite database. List its tables first.")

    @tools.startup
    def open(self) -> None:
        if self.path is not None and not self.path.is_file():
            raise ToolError(f"there is no database at {self.path} (TWISTED_MCP_SQLITE)")
        self._pool = ConnectionPool(
            "sqlite3",
            ":memory:" if self.path is None else f"{self.path.resolve().as_uri()}?mode=ro",
            uri=True,
            check_same_thread=False,
            cp_min=1,
            cp_max=4,
            cp_openfun=self._prepare,
        )

    @tools.shutdown
    def close(self) -> None:
        self._pool.close()

    @tools.tool(readOnly=True, openWorld=False)
    def listTables(self, call: Call) -> Deferred[list[str]]:
        """The names of the tables and views."""
        return self._run(call, _tableNames)

    @tools.tool(readOnly=True, openWorld=False)
    def describeTable(self, table: str, call: Call) -> Deferred[list[Column]]:
        """The columns of a table or a view.

        @param table: Its name, as listTables gives it.
        """
        return self._run(call, _columns, table)

    @tools.tool(readOnly=True, openWorld=False, timeout=30, view=view)
    def query(
        self, sql: str, call: Call, limit: Annotated[int, Interval(ge=1, le=MAX_ROWS)] = 100
    ) -> Deferred[Rows]:
        """Run one read-only SQL statement. Long values are cut short, and blobs are shown in hex.

        @param sql: A statement in SQLite's dialect.
        @param limit: The most rows to return.
        """
        return self._run(call, _select, sql, limit)

    async def _tablesStarting(self, typed: str, call: Call) -> list[str]:
        names = await self.listTables(call)
        return [name for name in names if name.casefold().startswith(typed.strip().casefold())]

    async def _schemaLinks(self, call: Call) -> list[Link]:
        return [
            Link(f"sqlite://schema/{quote(name, safe='')}", name, mimeType="application/sql")
            for name in await self.listTables(call)
        ]

    @tools.resource(
        "sqlite://schema/{table}",
        mimeType="application/sql",
        listing=_schemaLinks,
        complete={"table": _tablesStarting},
        unchecked=["table"],
    )
    def schema(self, table: str, call: Call) -> Deferred[str | None]:
        """The statement that created a table."""
        return self._run(call, _definition, table)

    @tools.prompt(complete={"table": _tablesStarting})
    async def explore(self, table: str, call: Call) -> str:
        """Have the model find out what a table holds.

        @param table: The table to look at.
        """
        definition = await self.schema(table, call)
        if definition is None:
            raise ToolError(f"there is no table {table!r}")
        return (
            f"Use the query tool to find out what this table holds, then sum it up.\n\n{definition}"
        )

    def _prepare(self, connection: sqlite3.Connection) -> None:
        if self.path is None:
            connection.executescript(_SAMPLE)
        connection.execute("PRAGMA query_only = ON")
        # Without this limit, which is process-wide, one row of long values could fill the memory.
        connection.execute(f"PRAGMA hard_heap_limit = {MAX_MEMORY_BYTES}")
        connection.set_authorizer(_authorize)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 64 * 2**20)
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.isolation_level = None

    def _run(self, call: Call, work: Callable[..., T], *arguments: Any) -> Deferred[T]:
        def inThread(connection: Any) -> T:
            # Cancelling a Deferred stops no thread, so SQLite is made to poll for cancellation.
            connection.set_progress_handler(lambda: call.cancelled, 1000)
            try:
                with closing(connection.cursor()) as cursor:
                    return work(cursor, *arguments)
            except (sqlite3.Error, UnicodeError) as error:
                raise ToolError(f"SQLite: {error}") from None
            except MemoryError:
                raise ToolError("SQLite: this needs too much memory; select less") from None

        result: Deferred[T] = self._pool.runWithConnection(inThread)
        return result


def _authorize(action: int, subject: str | None, *details: object) -> int:
    # Only `query_only` prevents writes, so refuse any pragma that might switch it off.
    isPragma = action == sqlite3.SQLITE_PRAGMA and str(subject).lower() not in _HARMLESS_PRAGMAS
    return sqlite3.SQLITE_DENY if isPragma or action in _FORBIDDEN else sqlite3.SQLITE_OK


def _tableNames(cursor: sqlite3.Cursor) -> list[str]:
    cursor.execute(
        "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        " AND name NOT GLOB 'sqlite_*' ORDER BY name"
    )
    return [name for (name,) in cursor]


def _definition(cursor: sqlite3.Cursor, table: str) -> str | None:
    cursor.execute(
        "SELECT sql FROM sqlite_master WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE",
        [table],
    )
    return next((sql for (sql,) in cursor), None)


def _columns(cursor: sqlite3.Cursor, table: str) -> list[Column]:
    for name in (table, table.strip()):
        cursor.execute(
            'SELECT name, type, NOT "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden != 1',
            [name],
        )
        columns = [
            Column(name, kind, bool(nullable), bool(key)) for name, kind, nullable, key in cursor
        ]
        if columns:
            return columns
    raise ToolError(f"there is no table {table!r}; there are: {', '.join(_tableNames(cursor))}")


def _select(cursor: sqlite3.Cursor, sql: str, limit: int) -> Rows:
    cursor.execute(sql)
    columns = [column[0] for column in cursor.description or ()]
    rows: list[list[Cell]] = []
    size = 0
    for row in cursor:
        if len(rows) == limit or size > MAX_RESULT_CHARACTERS:
            return Rows(columns, rows, truncated=True)
        rows.append([_cell(value) for value in row])
        size += sum(len(str(cell)) for cell in rows[-1])
    return Rows(columns, rows, truncated=False)


def _cell(value: Cell | bytes) -> Cell:
    if isinstance(value, bytes):
        value = f"x'{value[:MAX_CELL_CHARACTERS].hex()}'"
    if isinstance(value, str) and len(value) > MAX_CELL_CHARACTERS:
        return value[:MAX_CELL_CHARACTERS] + "..."
    # JSON has no infinity.
    return str(value) if isinstance(value, float) and isinf(value) else value


_file = Database.tools.setting(
    "TWISTED_MCP_SQLITE", Path, "The database; without one, a sample.", default=None
)
tools = Database(_file()).tools
