import re

import pytest

import agenteye
from agenteye._analysis.checks import MISTAKES
from tests.cli.command_reference import PAGE, reference
from tests.kit import event, model, spool, tool, turn

STORE_PAGE = PAGE.with_name("store.md").read_text(encoding="utf-8")
SQL_PAGE = PAGE.with_name("sql.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", SQL_PAGE, re.DOTALL)


def first_row(home, query):
    steps = turn(0, 5, tenant_id="acme") + model(1, 2) + tool(3, 4, input={"query": "refund"})
    spool(home, [*steps, event(6, "score", name="helpful", value=1)])
    with agenteye.open(home) as store:
        return store.sql(query)[0]


def test_the_command_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run python -m tests.cli.command_reference"


@pytest.mark.parametrize("view", ["events", "spans", "turns", "sessions", "scores"])
def test_every_column_of_a_view_is_documented(home, view):
    section = SQL_PAGE.split(f"## `{view}`")[1].split("\n#")[0]
    columns = first_row(home, f"SELECT * FROM {view}")
    assert [name for name in columns if f"`{name}`" not in section] == []


def test_every_check_is_documented():
    assert [code for code in MISTAKES if f"`{code}`" not in STORE_PAGE] == []


@pytest.mark.parametrize("query", blocks("sql"))
def test_the_sql_examples_find_rows(home, query):
    assert None not in first_row(home, query).values()
