"""Fill templates. All recorded text is escaped, here or by `markup`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from agenteye._analysis import images
from agenteye._analysis.gist import in_brief
from agenteye._base import wording
from agenteye._base.encoding import text_of
from agenteye._dashboard import captions, markup, payloads
from agenteye._dashboard.address import ALL_TIME, link, session_link
from agenteye._dashboard.graph import ROW_HEIGHT
from agenteye._dashboard.pages.page import PAGE_SIZE, page_number
from agenteye._model.rows import as_dict
from agenteye._model.vocabulary import PAIR_ID

_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(
    ALL_TIME=ALL_TIME,
    PAGE_SIZE=PAGE_SIZE,
    PAIR_ID=PAIR_ID,
    RATING=captions.RATING,
    ROW_HEIGHT=ROW_HEIGHT,
    is_export=False,
    link=link,
    page_number=page_number,
    session_link=session_link,
    tokens_text=wording.tokens_text,
)
_templates.tests["list"] = lambda value: isinstance(value, list)
_templates.filters.update(
    ago=captions.ago_text,
    brief=lambda value: markup.without_colours(in_brief(images.without_images(value))),
    clock=captions.clock_text,
    coloured=markup.coloured,
    cost=lambda row: wording.cost_text(as_dict(row)),
    cost_gaps=lambda row: wording.cost_gaps(as_dict(row)),
    date=captions.date_text,
    dimension=captions.dimension_text,
    duration=wording.duration_text,
    family=captions.family_of,
    group=captions.group_text,
    image=images.image_of,
    json=payloads.json_text,
    markdown=markup.markdown,
    number=wording.count_text,
    one_line=wording.one_line,
    percent=captions.percent_text,
    plain_text=images.plain_text,
    plural=wording.plural,
    raw_json=payloads.raw_json,
    round_text=captions.round_text,
    score=captions.score_text,
    shape=payloads.shape_of,
    shell_word=lambda value: shlex.quote(str(value)),
    size=wording.size_text,
    text=text_of,
    text_parts=payloads.text_parts,
    usage=lambda row: wording.usage_text(as_dict(row)),
    waste=lambda row: wording.cost_text(as_dict(row) | {"cost_usd": row.wasted_usd}),
)


def render(template: str, context: dict[str, Any]) -> Markup:
    return Markup(_templates.get_template(template).render(context))


def render_pieces(template: str, context: dict[str, Any]) -> Iterator[str]:
    return _templates.get_template(template).generate(context)
