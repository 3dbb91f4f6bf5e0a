"""Databases that hold one Arrow table and evaluate an expression on each of its rows, in order."""

import contextlib
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

POSTGRES_TYPES = {
    pa.int64(): "bigint",
    pa.float32(): "real",
    pa.float64(): "double precision",
    pa.string(): "text",
    pa.bool_(): "boolean",
    pa.date32(): "date",
    pa.timestamp("us"): "timestamp",
    pa.timestamp("us", "UTC"): "timestamptz",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def query(connection):
    return lambda sql: [row[0] for row in connection.execute(f"SELECT {sql} FROM t ORDER BY id").fetchall()]


@contextlib.contextmanager
def in_duckdb(table):
    with duckdb.connect() as connection:
        connection.from_arrow(table).create("t")
        yield query(connection)


@contextlib.contextmanager
def in_sqlite(table):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE t ({', '.join(map(quoted, table.column_names))})")
        rows = [[x.isoformat() if hasattr(x, "isoformat") else x for x in row.values()] for row in table.to_pylist()]
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.num_columns)})", rows)
        yield query(connection)


@contextlib.contextmanager
def in_postgres(table):
    psycopg = pytest.importorskip("psycopg")
    with postgres_server() as address, psycopg.connect(**address, autocommit=True) as connection:
        columns = ", ".join(f"{quoted(field.name)} {POSTGRES_TYPES[field.type]}" for field in table.schema)
        connection.execute(f"CREATE TABLE t ({columns})")
        connection.execute("SET TIME ZONE 'Asia/Tokyo'")
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            for row in table.to_pylist():
                copy.write_row(list(row.values()))
        yield query(connection)


@contextlib.contextmanager
def postgres_server():
    """A server of its own, on loopback, in a temporary folder."""
    found = [shutil.which("pg_ctl"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))]
    if not any(found):
        pytest.skip("PostgreSQL is not installed")
    pg_ctl = next(filter(None, found))
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    password = os.urandom(12).hex()
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)

        def control(*arguments):
            command = [pg_ctl, "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        control("init", "-o", "-U tester --pwfile=password -A scram-sha-256 -E UTF8 --no-locale --no-sync")
        control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c jit=off")
        try:
            yield {"host": "127.0.0.1", "port": port, "user": "tester", "password": password, "dbname": "postgres"}
        finally:
            control("stop", "-m", "immediate")


@contextlib.contextmanager
def in_spark(table, session):
    from pyspark.sql.pandas.types import from_arrow_schema

    schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
    rows = [tuple(row.values()) for row in table.to_pylist()]
    session.createDataFrame(rows, schema).coalesce(1).cache().createOrReplaceTempView("t")
    yield lambda sql: [row[1] for row in sorted(session.sql(f"SELECT id, {sql} FROM t").collect())]
