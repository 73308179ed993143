"""Names that have moved, until their last users follow."""

from agenteye._model.pricing import CostOf as Price
from agenteye._model.sessions.order import in_order
from agenteye._model.sessions.steps import MAX_FIELD_LENGTH, NOT_CUSTOM

__all__ = ["MAX_FIELD_LENGTH", "NOT_CUSTOM", "Price", "in_order"]
