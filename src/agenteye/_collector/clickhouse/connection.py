"""Find a server's address, database and credentials from its URL and the environment."""

import os
from urllib.parse import parse_qsl, quote

from agenteye._collector.address import RemoteAddress
from agenteye._collector.endpoint import Endpoint

DEFAULT_DATABASE = "agenteye"
TIMEOUT = 300  # A statement for a cluster waits for every server, and a query may read a year.


def connect(url: str, headers: dict[str, str]) -> tuple[Endpoint, str]:
    """The server, and the name of the database."""
    address = RemoteAddress.parse(url, "--clickhouse")
    parameters = dict(parse_qsl(address.url.query or ""))
    if not parameters.keys() & {"user", "password"}:  # ClickHouse refuses credentials that come two ways.
        address = _with_credentials(address)
    return Endpoint(address, headers, {}, timeout=TIMEOUT), parameters.get("database", DEFAULT_DATABASE)


def _with_credentials(address: RemoteAddress) -> RemoteAddress:
    """What the URL lacks is taken from the variables that ClickHouse's own client reads."""
    user, _, password = (address.url.auth or "").partition(":")
    user = user or quote(os.environ.get(f"CLICKHOUSE_USER{address.suffix}", ""), safe="")
    password = password or quote(os.environ.get(f"CLICKHOUSE_PASSWORD{address.suffix}", ""), safe="")
    if not user and not password:
        return address
    return RemoteAddress(address.url._replace(auth=f"{user or 'default'}:{password}"))
