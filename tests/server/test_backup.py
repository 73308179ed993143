"""The manual's backup, with the real `sqlite3`."""

import re
import shutil
import subprocess

from tests.backends import require
from tests.commands import ROOT
from tests.server.rig import agent_span, query, server


def test_the_backup_can_be_repeated_and_is_private(home, tmp_path):
    require(shutil.which("sqlite3"), "sqlite3")
    (backup := tmp_path / "backup").mkdir()
    script = re.search(
        r"```sh\n([^`]*VACUUM INTO[^`]*)```", (ROOT / "docs/reference/deployment.md").read_text()
    )[1]
    script = script.replace("/backup", str(backup)).replace("/var/lib/agenteye", str(home))
    with server() as running:
        for trace in 1, 2:
            running.send_spans(agent_span(1, trace=trace, session=str(trace)))
            subprocess.run(["sh", "-ec", script], check=True, umask=0o022)
    modes = {path.name: path.stat().st_mode & 0o777 for path in backup.iterdir()}
    assert modes == {"store.db": 0o600, "keys.json": 0o600}
    assert query(backup, "SELECT count(*) FROM sessions") == [(2,)]
