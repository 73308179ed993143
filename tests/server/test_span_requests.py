"""A large request is read in parts, which must have the spans of the whole."""

import json
from dataclasses import astuple

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from agenteye._server import span_requests
from agenteye._server.bodies import Refused
from agenteye._server.span_requests import read_json, read_protobuf
from tests.server.rig import tool_span

SPANS = [tool_span(number, 1, 'é😀 "spans": [{' * number) for number in range(2, 40)]
RESOURCE = {"attributes": [{"key": "deployment.environment.name", "value": {"stringValue": "staging"}}]}
SCOPES = [{"spans": some, "scope": {"name": str(len(some))}} for some in (SPANS[:30], [], SPANS[30:])]
REQUEST = {"resourceSpans": [{"scopeSpans": SCOPES, "resource": RESOURCE}, {"scopeSpans": SCOPES[2:]}]}


def as_protobuf():
    request = ParseDict(REQUEST, TracesData(), ignore_unknown_fields=True)
    spans = [span for group in request.resource_spans for scope in group.scope_spans for span in scope.spans]
    for span in spans:  # Their hex digits were taken for base64.
        span.trace_id, span.span_id, span.parent_span_id = span.trace_id[:16], span.span_id[4:], b""
    return request.SerializeToString()


@pytest.mark.parametrize(
    ("read", "body"),
    [
        (read_protobuf, as_protobuf()),
        (read_json, json.dumps(REQUEST, indent=1).encode()),
        (read_json, json.dumps(REQUEST, ensure_ascii=False, separators=(",", ":")).encode()),
    ],
    ids=["protobuf", "indented", "compact"],
)
def test_the_parts_have_the_spans_of_the_whole(read, body, monkeypatch):
    (whole,) = read(body)
    monkeypatch.setattr(span_requests, "PART_BYTES", 1000)
    parts = list(read(body))
    assert len(whole.spans) == 46
    assert max(len(part.spans) for part in parts) < 10
    assert [astuple(span) for part in parts for span in part.spans] == list(map(astuple, whole.spans))


@pytest.mark.parametrize("ending", [b"", b"]}]}", b',{"name": "\xff"}]}]}]}', b",]}]}]}"])
def test_a_fault_at_the_end_is_found_before_anything_is_given(ending, monkeypatch):
    monkeypatch.setattr(span_requests, "PART_BYTES", 1000)
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": SPANS}]}]}).encode()[:-6] + ending
    with pytest.raises(Refused, match="not JSON"):
        next(read_json(body))
