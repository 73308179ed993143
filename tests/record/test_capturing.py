"""What `capture=True` records of objects and of streams."""

import asyncio
import dataclasses
import json

import pydantic
import pytest

import agenteye


@dataclasses.dataclass(slots=True)
class Line:
    sku: str
    cost_price: str = dataclasses.field(default="hidden", repr=False)


class Order(pydantic.BaseModel, extra="allow"):
    lines: list[Line]
    tags: set[str] = {"gift"}
    card: pydantic.SecretStr = pydantic.SecretStr("hidden")
    note: str = pydantic.Field("hidden", repr=False)


@dataclasses.dataclass
class Login:
    word: str = "hidden"

    def __repr__(self):
        return "Login(…)"


class Account(pydantic.BaseModel):
    word: str = "hidden"

    def __repr__(self):
        return "Account(…)"


@dataclasses.dataclass(repr=False)
class Opaque:
    word: str = "hidden"


@dataclasses.dataclass
class Node:
    next: object = None


@agenteye.tool(capture=True)
def echo(value):
    return value


def test_objects_are_written_as_what_their_repr_shows(events):
    order = Order(lines=[Line("a")], rush=True)
    assert echo([order])[0] is order
    shown = [{"lines": [{"sku": "a"}], "tags": ["gift"], "card": "**********", "rush": True}]
    assert events[0]["input"]["value"] == events[1]["output"] == shown
    echo([Login(), Account(), Opaque(), pydantic.RootModel([1])])
    assert events[3]["output"][:2] + events[3]["output"][3:] == ["Login(…)", "Account(…)", [1]]
    assert "hidden" not in json.dumps(events)


def test_an_object_may_hold_itself_and_its_fields_are_masked(events):
    agenteye.configure(redact=agenteye.mask_secrets)
    node = Node()
    node.next = node
    echo([node, dataclasses.make_dataclass("Settings", ["password"])("hunter2")])
    assert events[1]["output"] == [{"next": "[cycle]"}, {"password": "[masked]"}]


def test_a_plain_call_keeps_an_objects_string(events):
    agenteye.event.tool_result(
        session_id="s", agent_id="a", tool_name="t", tool_call_id="c", output=Line("a")
    )
    assert events[0]["output"] == "Line(sku='a')"


@pytest.mark.parametrize(
    ("scope", "items", "output"),
    [
        (agenteye.agent, ["It has ", None, "shipped."], "It has shipped."),
        (agenteye.agent, ["a"] * 12_000, "a" * 12_000),
        (agenteye.agent, ["a" * 600_000] * 3, "a" * 1_200_000 + "…[more text]"),
        (agenteye.agent, ["Look: ", Line("a")], ["Look: ", {"sku": "a"}]),
        (agenteye.tool, ["a.py", "b.py"], ["a.py", "b.py"]),
    ],
    ids=["text", "many pieces", "too long", "mixed", "a tool's"],
)
def test_an_agents_stream_of_text_is_its_text(events, scope, items, output):
    @scope(capture=True)
    async def stream():
        for item in items:
            yield item

    async def read():
        return [item async for item in stream()]

    assert asyncio.run(read()) == items
    assert events[1]["output"] == output
