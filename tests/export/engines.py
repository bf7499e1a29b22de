"""Database servers and Spark, which run an exported query as it was written."""

import datetime as dt
import os
import shutil
from contextlib import closing
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import pytest

from hedgerow.export.targets.base import results

POSTGRES, MYSQL = os.environ.get("HEDGEROW_POSTGRES"), os.environ.get("HEDGEROW_MYSQL")


def needing(name, is_there, reason):
    return pytest.param(name, marks=pytest.mark.skipif(not is_there, reason=reason))


IN_POSTGRES = needing("postgres", POSTGRES, "HEDGEROW_POSTGRES names no database")
IN_MYSQL = needing("mysql", MYSQL, "HEDGEROW_MYSQL names no database")
IN_SPARK = needing("spark", shutil.which("java") and find_spec("pyspark"), "needs Java and pyspark")
IN_PMML = needing("pmml", shutil.which("java") and find_spec("pypmml"), "needs Java and pypmml")


def connect(dialect):
    """Open a database that follows Python's DB-API."""
    if dialect == "postgres":
        return import_module("psycopg").connect(POSTGRES)
    if dialect == "mysql":
        options = dict(pair.split("=") for pair in MYSQL.split())
        return import_module("pymysql").connect(**options | {"port": int(options["port"])})
    return import_module({"sqlite": "sqlite3", "duckdb": "duckdb"}[dialect]).connect(":memory:")


def declared(columns, mark, types, text):
    return ", ".join(
        f"{mark}{name.replace(mark, 2 * mark)}{mark} {types.get(kind, text)}"
        for name, kind in columns
    )


def in_postgres(query, columns, rows):
    types = {"number": "float8", "date": "timestamp", "time": "time", "duration": "interval"}
    listed = declared(columns, '"', types, "text")
    with connect("postgres") as database:
        database.execute("SET TIME ZONE 'Asia/Tokyo'")
        database.execute(f"CREATE TEMPORARY TABLE data ({listed})")
        with database.cursor().copy("COPY data FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return database.execute(query).fetchall()


def in_mysql(query, columns, rows):
    """The table has the default collation, which ignores case and accents."""
    types = {"number": "double", "date": "datetime(6)", "time": "time(6)", "duration": "double"}
    rows = [
        [cell.total_seconds() if isinstance(cell, dt.timedelta) else cell for cell in row]
        for row in rows
    ]
    with closing(connect("mysql")) as database:
        cursor = database.cursor()
        listed = declared(columns, "`", types, "varchar(100)")
        cursor.execute(f"CREATE TEMPORARY TABLE data ({listed}) CHARACTER SET utf8mb4")
        cursor.executemany(f"INSERT INTO data VALUES ({', '.join(['%s'] * len(columns))})", rows)
        cursor.execute(query)
        return list(cursor.fetchall())


@cache
def spark():
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "Asia/Tokyo",
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def in_spark(query, columns, rows):
    import pyarrow as pa

    types = {"number": pa.float64(), "date": pa.timestamp("us"), "duration": pa.duration("us")}
    table = {}
    for at, (name, kind) in enumerate(columns):
        cells = [str(row[at]) if isinstance(row[at], dt.time) else row[at] for row in rows]
        table[name] = pa.array(cells, types.get(kind, pa.string()))
    kinds = {"number": "double", "date": "timestamp_ntz", "duration": "interval day to second"}
    frame = spark().createDataFrame(pa.table(table), declared(columns, "`", kinds, "string"))
    frame.createOrReplaceTempView("data")
    return spark().sql(query).collect()


ENGINES = {"postgres": in_postgres, "mysql": in_mysql, "spark": in_spark}


def run(request, path, rows):
    """What ``ExportTarget.run`` would be if hedgerow could reach these databases."""
    model = request.model
    columns = [("place", "number"), *((item.name, item.column.kind) for item in model.inputs)]
    numbered = [(float(place), *row) for place, row in enumerate(rows)]
    found = ENGINES[request.dialect](path.read_bytes().decode(), columns, numbered)
    n_outputs = len(model.output_names)
    assert len(found[0]) == len(columns) + n_outputs
    outputs = [row[-n_outputs:] for row in sorted(found, key=lambda row: row[0])]
    return results(model, list(zip(*outputs, strict=True)))
