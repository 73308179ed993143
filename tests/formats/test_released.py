"""What a release has stored opens whole in every later one. Add files here; never change one."""

import gzip
import json
from pathlib import Path

import pytest

from tests.commands import command, rows

HERE = Path(__file__).parent
LINES = (HERE / "spool-1.jsonl").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("name", ["spool-1.jsonl", "store-1.db.gz"])
def test_a_released_format_is_read_whole_and_goes_on(home, name):
    (home / "events").mkdir(parents=True)
    stored = (HERE / name).read_bytes()
    if name.startswith("store"):
        (home / "store.db").write_bytes(gzip.decompress(stored))
    else:
        (home / "events" / name).write_bytes(stored)
    assert sorted(command("events", "--json").splitlines()) == LINES

    closer = json.loads(LINES[-1]) | {"type": "tool_result", "timestamp": "2027-01-01T04:30:00.000000Z"}
    (home / "events/later.jsonl").write_text(json.dumps(closer) + "\n")
    figures = "status", "model_calls", "tool_calls", "errors", "input_tokens", "output_tokens"
    [done] = rows("sessions", "--where", "tenant_id=acme")
    assert [done[figure] for figure in figures] == ["success", 1, 1, 1, 1500, 80]
    assert rows("sql", "SELECT status FROM spans WHERE name = 'search'") == [{"status": "success"}]
