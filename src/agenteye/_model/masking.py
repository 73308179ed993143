"""Mask the credentials anywhere in an event."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, filterfalse, repeat
from typing import Any
from zlib import crc32

from orjson import Fragment, JSONDecodeError, JSONEncodeError, loads

from agenteye._base.coercion import unused_key
from agenteye._base.encoding import OPTIONS, encoder, plain
from agenteye._model.client_objects import MESSAGE_FIELDS, plain_as_sent
from agenteye._model.secrets import (
    LONG,
    MASK,
    as_command_line,
    has_secret,
    is_secret_name,
    mask_arguments,
    mask_text,
)
from agenteye._model.vocabulary import PAIR_ID, Event

_BATCH = 100  # A scan has a fixed cost, so short texts are first scanned this many at a time.
_SEQUENCES = list, tuple
_WIDEST_ROW = 20
# The keys of a name and of its value, as Kubernetes and AWS write them.
_LABELS = (
    *(("name", "value"), ("key", "value"), ("Name", "Value"), ("Key", "Value")),
    ("ParameterKey", "ParameterValue"),
)
_TELLING_KEYS = frozenset({"columns", *(value_key for _, value_key in _LABELS)})
_MOST_REMEMBERED = 4096
_MOST_CLEAN = 2**17
_IDS = ("session_id", "parent_id", *PAIR_ID.values())
# What stands for any odd value in a hash. It is no JSON, so nothing with one is ever known to be clean.
_as_unknown = partial(next, repeat(Fragment(b"\0")))

_ordinary_names: set[str] = set()  # The same few come with every event.
_clean: set[int] = set()  # The hashes of messages that held no secret. Their texts are not kept.


def mask_secrets(event: Event) -> Event:
    """Return the event with `[masked]` in place of credentials. Use it as `configure(redact=mask_secrets)`.

    It knows well-known API keys, bearer tokens, private keys and passwords in URLs by their shape, and any
    value by a name such as `password` or `x-api-key`, in a dict or in text. The argument is not changed.
    """
    resent = [name for name in MESSAGE_FIELDS if name in event]
    rest = event | dict.fromkeys(resent)
    masked = _mask_event(rest)
    parts = {name: _mask_resent(event[name]) for name in resent}
    is_unchanged = masked is rest and all(parts[name] is event[name] for name in resent)
    return event if is_unchanged else masked | parts


def mask_unencoded(event: Event) -> Event:
    """Do as `mask_secrets` does on a plain copy of the event, without copying what is known to be clean."""
    parts = {name: _mask_resent(event[name], plain_as_sent) for name in MESSAGE_FIELDS if name in event}
    if not parts:
        return _mask_event(plain(event))
    return _mask_event(plain(event | dict.fromkeys(parts))) | parts


def _mask_resent(value: Any, make_plain: Callable[[Any], Any] | None = None) -> Any:
    """Mask a history, or another value that comes again with each call. Only its new items are searched."""
    is_list = type(value) is list
    items = value.copy() if is_list else [value]
    try:
        new = _not_known_clean(range(len(items)), items)
    except JSONEncodeError:
        return _mask(value) if make_plain is None else _mask_resent(make_plain(value))
    if not new:
        return value
    unsearched = [items[place] for place in new]
    try:
        copies = loads(encoder()(unsearched, None, OPTIONS))
    except (JSONEncodeError, JSONDecodeError):
        if make_plain is None:
            return _mask(value)
        plain_items = make_plain(unsearched)  # A date or an object has to be spelled before it can be known.
        for place, item in zip(new, plain_items, strict=True):
            items[place] = item
        new = _not_known_clean(new, plain_items)
        copies = [items[place] for place in new]
        value = items if is_list else items[0]
    changed = _search(new, copies)
    if not changed:
        return value
    return [changed.get(place, item) for place, item in enumerate(items)] if is_list else changed[0]


def _not_known_clean(places: Iterable[int], items: list[Any]) -> dict[int, int]:
    """By their places, the hashes of the items that are new, or are not plain JSON."""
    digests = map(hash, map(encoder(), items, repeat(_as_unknown), repeat(OPTIONS)))
    return {place: digest for place, digest in zip(places, digests, strict=True) if digest not in _clean}


def _search(digests: dict[int, int], items: list[Any]) -> dict[int, Any]:
    """Mask the items that hold a secret, and remember the others as clean."""
    if len(_clean) > _MOST_CLEAN:
        _clean.clear()
    masked = _mask(items)
    if masked is items:
        _clean.update(digests.values())
        return {}
    changed = {place: new for place, old, new in zip(digests, items, masked, strict=True) if new != old}
    _clean.update([digest for place, digest in digests.items() if place not in changed])
    return changed


def _mask_event(event: Event) -> Event:
    return keep_ids_apart(event, _mask(event))


def keep_ids_apart(event: Event, masked: Event) -> Event:
    """Ids that were masked must still differ, or their sessions and calls would merge."""
    if masked is not event:
        for name in _IDS:
            id_ = event.get(name)
            if isinstance(id_, str) and masked[name] != id_:
                masked[name] += f" {crc32(id_.encode(errors='replace')):08x}"
    return masked


def masked_parts(value: Any, masked: Any) -> Iterator[tuple[Any, Any]]:
    """Each name, text or whole value that masking has changed, with what it became."""
    if isinstance(value, dict) and isinstance(masked, dict):
        value, masked = [*value.items()], [*masked.items()]
    if isinstance(value, _SEQUENCES) and isinstance(masked, _SEQUENCES):
        yield from chain.from_iterable(map(masked_parts, value, masked)) if value != masked else ()
    elif value != masked:
        yield value, masked


def _mask(whole: Any) -> Any:
    """A copy of a value with its credentials masked, or the value itself if it has none."""
    names: set[Any] = set()
    texts: set[str] = set()
    dicts: list[dict[Any, Any]] = []
    _gather([whole], names, texts, dicts)
    if not _TELLING_KEYS.isdisjoint(names):
        for each in filterfalse(_TELLING_KEYS.isdisjoint, dicts):
            names.update([_label_of(each)[0], *_names_in(each.get("columns"))])
    names = names - _ordinary_names
    secret_names = _secret_ones(names) if names else names
    masked_texts = _masked([*texts, *secret_names])
    if not masked_texts and not secret_names:
        return whole

    def rebuild(value: Any) -> Any:
        if isinstance(value, str):
            return masked_texts.get(value, value)
        if isinstance(value, _SEQUENCES):
            items = [
                entry(*each) if _is_pair(each) and each[0] in secret_names else rebuild(each)
                for each in value
            ]
            _mask_columns(_header_of(items), items[1:])
            return mask_arguments(items) if _is_command_or_row(items) else items
        if not isinstance(value, dict):
            return value
        label, key = _label_of(value)
        if label in secret_names:
            value = value | {key: entry(label, value[key])[1]}
        entries: dict[Any, Any] = {}
        for name, item in map(entry, value, value.values()):
            entries[unused_key(name, entries, len(entries) + 1) if name in entries else name] = item
        _mask_columns(_names_in(value.get("columns")), entries.get("rows", entries.get("data")))
        return entries

    def entry(name: Any, value: Any) -> list[Any]:
        hidden = name in secret_names and is_secret_name(name) and _may_be_secret(value)
        return [masked_texts.get(name, name), MASK if hidden else rebuild(value)]

    return rebuild(whole)


def _gather(values: Iterable[Any], names: set[Any], texts: set[str], dicts: list[Any]) -> None:
    for value in values:
        if isinstance(value, str):
            texts.add(value)
        elif isinstance(value, dict):
            names.update(value)
            dicts.append(value)
            _gather(value.values(), names, texts, dicts)
        elif isinstance(value, _SEQUENCES):
            if _is_pair(value):
                names.add(value[0])
            if _is_command_or_row(value):
                texts.add(as_command_line(value))
            names.update(_header_of(value))
            _gather(value, names, texts, dicts)


def _is_pair(item: Any) -> bool:
    """Whether this looks like one of `headers.items()`."""
    return isinstance(item, _SEQUENCES) and len(item) == 2 and isinstance(item[0], str)


def _is_command_or_row(items: Any) -> bool:
    if len(items) < 2 or type(items[0]) is not str:
        return False
    return 2 < len(items) <= _WIDEST_ROW or any(type(item) is str and item[:1] == "-" for item in items)


def _header_of(rows: Any) -> Any:
    """The names of the columns, if this looks like a table of rows."""
    header: Any = _names_in(rows[0] if rows else None)
    is_pair = len(header) == 2 and is_secret_name(header[0])
    return () if is_pair or MASK in header else header


def _names_in(row: Any) -> Any:
    return row if isinstance(row, _SEQUENCES) and all(type(name) is str for name in row) else ()


def _mask_columns(header: Any, rows: Any) -> None:
    for column in (index for index, name in enumerate(header) if is_secret_name(name)):
        for row in rows if type(rows) is list else ():
            if type(row) is list and len(row) > column and _may_be_secret(row[column]):
                row[column] = MASK


def _label_of(entries: dict[Any, Any]) -> tuple[str, str]:
    """The name in `{"name": "DB_PASSWORD", "value": ...}`, or "", and the key of its value."""
    if entries.get("type") != "score":  # A score may be called "leaks_secrets".
        for name_key, value_key in _LABELS:
            if value_key in entries and isinstance(entries.get(name_key), str):
                return entries[name_key], value_key
    return "", ""


def _may_be_secret(value: Any) -> bool:
    is_schema = isinstance(value, dict) and value.get("type") == "string"  # A tool's parameter.
    return bool(value) and value is not True and not is_schema


def _secret_ones(names: set[Any]) -> set[str]:
    """The names that tell of a secret or hold one."""
    keys = {name for name in names if isinstance(name, str)}
    secret = {*filter(is_secret_name, keys), *_masked(list(keys))}
    if len(_ordinary_names) < _MOST_REMEMBERED:
        _ordinary_names.update(name for name in keys - secret if len(name) < 40)
    return secret


def _masked(texts: list[str]) -> dict[str, str]:
    suspects = [text for text in texts if len(text) > LONG]
    short = [text for text in texts if len(text) <= LONG] if suspects else texts
    for start in range(0, len(short), _BATCH):
        batch = short[start : start + _BATCH]
        if has_secret("\n\n".join(batch) + "\n"):  # The last line break keeps a batch from passing as base64.
            suspects += batch
    results = zip(suspects, map(mask_text, suspects), strict=True)
    return {text: masked for text, masked in results if masked is not text}
