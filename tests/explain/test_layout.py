"""Long explanations fit a terminal, and lose nothing for it."""

import re

from tables import towns

import hedgerow as hr


def test_long_conditions_and_formulas_wrap():
    table = towns()
    explanation = hr.LinearTreeRegressor(max_leaves=2).fit(table, "y").explain(table, 0)
    text = str(explanation)
    assert max(map(len, text.splitlines())) <= 110
    longest = max((part.text for part in explanation.contributions), key=len)
    assert len(longest) > 300
    assert longest in " ".join(re.sub("this row: .*", "", text).split())
    terms = re.split(" (?=[+-] )", explanation.formula)
    assert len(terms) > 20
    assert [term for term in terms if term not in text] == []
