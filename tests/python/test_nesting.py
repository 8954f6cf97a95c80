"""The limit on nesting counts real levels, whatever the strings hold."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workqueue import InvalidInput

DECOYS = st.text('[]{}"\\a', max_size=6)
LEVELS = st.lists(st.tuples(st.booleans(), DECOYS, DECOYS), min_size=60, max_size=66)


def test_a_payload_is_refused_exactly_when_it_is_over_64_levels_deep(app, queue):
    @settings(max_examples=100, derandomize=True, deadline=None, database=None)
    @given(LEVELS)
    def check(levels):
        value = 0
        for is_list, before, after in levels:
            value = [before, value, after] if is_list else {before: value, f"{after}!": after}
        payload = {"wide": [[], {}] * 40, "deep": value}

        if len(levels) + 1 > 64:
            with pytest.raises(InvalidInput, match="64 levels"):
                app.enqueue("job", payload)
        else:
            assert app.enqueue("job", payload).get().payload == payload

    check()
