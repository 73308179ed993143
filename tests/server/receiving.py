"""The server's way with spans, in this process and by a clock of the test's own."""

import time

from agenteye._spans.formats.otlp_json import read_otlp_json
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.traces import assembly
from tests.server.rig import request_of

SECOND, HOUR, DAY = 10**6, 3600 * 10**6, 86400 * 10**6


class Receiving:
    def __init__(self, store, monkeypatch):
        self.store = store
        self.clock = time.time_ns() // 1000
        monkeypatch.setattr(assembly, "now", lambda: self.clock)
        self.restart()

    def restart(self):
        indexer = Indexer(self.store, lazy_prices=True)
        self._assembler = assembly.Assembler(self.store, indexer, HOUR, lambda: None)

    def add(self, spans, then_wait=0):
        with self._assembler.transaction():
            self._assembler.add(spans)
            for wait in 0, then_wait:
                self.clock += wait
                while self._assembler.do_next_due():
                    pass

    def work_briefly(self, *spans):
        """One turn of the server's loop. Returns whether there was anything to do."""
        with self._assembler.transaction():
            self._assembler.add(read_otlp_json(request_of(*spans)).spans)
            return self._assembler.do_next_due()

    def send(self, *spans, then_wait=0):
        self.add(read_otlp_json(request_of(*spans)).spans, then_wait)

    def count(self, rows):
        return self.store.value(f"SELECT count(*) FROM {rows}")
