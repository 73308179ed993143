"""Name the cause when a sender speaks something else than HTTP/1. uvicorn only calls its request invalid."""

from uvicorn.protocols.http.auto import AutoHTTPProtocol

from agenteye._base.log import warn

# By the first bytes of a connection.
_CAUSES = {
    b"PRI * HTTP/2": "A sender speaks gRPC to the HTTP port. Point it at --grpc-port, or give it"
    " OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf.",
    b"\x16\x03": "A sender speaks TLS to a port without it. Give it an http:// URL, or use --tls-cert.",
}


class ExplainingProtocol(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    _has_begun = False

    def data_received(self, data: bytes) -> None:
        if not self._has_begun:
            self._has_begun = True
            for start, cause in _CAUSES.items():
                if data.startswith(start):
                    warn(cause, "%s", cause)
                    self.transport.close()
                    return
        super().data_received(data)
