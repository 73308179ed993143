"""The instrumentations of botocore, which pass on Bedrock's own token counts."""

from collections.abc import Collection

from agenteye._spans.dialects.dialect import Dialect
from agenteye._spans.reading import Reading

_LIBRARIES = ("opentelemetry.instrumentation.botocore", "opentelemetry.instrumentation.bedrock")


class Bedrock(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library.startswith(_LIBRARIES) or ("rpc.service" in keys and "gen_ai.request.model" in keys)

    def input_includes_cache(self, reading: Reading) -> bool:
        return False
