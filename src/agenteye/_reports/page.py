"""For `export --html`."""

from collections.abc import Iterator
from tempfile import TemporaryFile

from agenteye._base.quantities import parse_zone
from agenteye._explorer import Explorer
from agenteye._sources.asking import query


@query
def html_lines(reader: Explorer, session_id: str, *, mask: bool, content: bool, tz: str) -> Iterator[bytes]:
    from agenteye._dashboard.captions import shown_zone  # Pages are slow to import, and need more packages.
    from agenteye._dashboard.export import write_html

    shown_zone.set(parse_zone(tz))
    with TemporaryFile() as file:
        write_html(reader, reader.session(session_id), file, mask=mask, content=content)
        file.seek(0)
        yield from map(b"".join, iter(lambda: file.readlines(2**16), []))
