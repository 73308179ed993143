import pytest

from agenteye._base.errors import UserError
from agenteye._model.conditions import parse_condition


@pytest.mark.parametrize(
    ("text", "name", "operator", "amount"),
    [
        ("helpful<-5%", "helpful", "<", (-5, "%")),
        ("cost_usd>+10%", "cost_usd", ">", (10, "%")),
        (" wait_age > 1h30m ", "wait_age", ">", (5_400_000, "ms")),
        ("duration>=250ms", "duration", ">=", (250, "ms")),
        ("cost <= $.5", "cost", "<=", (0.5, "$")),
        ("tokens!=20k", "tokens", "!=", (20_000, "")),
        ("thumbs == False", "thumbs", "=", (0, "")),
        ("cost>1e-3", "cost", ">", (0.001, "")),
    ],
)
def test_a_condition_has_a_name_an_operator_and_an_amount(text, name, operator, amount):
    condition = parse_condition(text)
    assert (condition.name, condition.operator, condition.amount("%", "ms", "$")) == (name, operator, amount)


def test_the_first_operator_splits():
    condition = parse_condition("query = 'a<b=c'")
    assert condition.name == "query"
    assert "a<b=c" in condition.spellings()


def test_comparing():
    assert [parse_condition(f"x{sign}1").compare(1, 1) for sign in ("<", "<=", "!=")] == [False, True, False]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("acme", "not a condition"),
        ("<3", "not a condition"),
        ("x<", "'' is not a number"),
        ("x<nan", "'nan' is not a number"),
        ("x<1,5", "'1,5' is not a number"),
        ("x<5%", "cannot be compared with a percentage"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_condition(text).amount("ms")
