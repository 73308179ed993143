"""Find a server's address, database and credentials from its URL and the environment."""

import os
from typing import NamedTuple
from urllib.parse import parse_qsl, quote

from agenteye._collector.address import RemoteAddress
from agenteye._collector.endpoint import Endpoint

DEFAULT_DATABASE = "agenteye"
TIMEOUT = 300  # A statement for a cluster waits for every server, and a query may read a year.


class Connection(NamedTuple):
    endpoint: Endpoint
    database: str
    key_variable: str | None  # The variable from which the password was taken, if it was.


def connect(url: str, headers: dict[str, str]) -> Connection:
    """What the URL lacks is taken from the variables that ClickHouse's own client reads."""
    address, key_variable = RemoteAddress.parse(url, "--clickhouse"), None
    parameters = dict(parse_qsl(address.url.query or ""))
    if not parameters.keys() & {"user", "password"}:  # ClickHouse refuses credentials that come two ways.
        user, _, password = (address.url.auth or "").partition(":")
        user = user or quote(os.environ.get(f"CLICKHOUSE_USER{address.suffix}", ""), safe="")
        variable = f"CLICKHOUSE_PASSWORD{address.suffix}"
        if not password and os.environ.get(variable):
            password, key_variable = quote(os.environ[variable], safe=""), f"${variable}"
        if user or password:
            address = RemoteAddress(address.url._replace(auth=f"{user or 'default'}:{password}"))
    endpoint = Endpoint(address, headers, {}, timeout=TIMEOUT)
    return Connection(endpoint, parameters.get("database", DEFAULT_DATABASE), key_variable)
