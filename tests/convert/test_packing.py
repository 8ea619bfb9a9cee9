from hypothesis import given
from hypothesis import strategies as st

from edge_judge.models.backends.packing import LONGEST_PACKED, PACK_TOKENS, packs


@given(st.lists(st.integers(1, 400), max_size=60), st.integers(1, 4))
def test_each_pass_is_in_one_pack_that_the_graph_can_take(sizes, lanes):
    made = packs(sizes, lanes)
    assert sorted(place for pack in made for place in pack) == list(range(len(sizes)))
    for own in ([sizes[place] for place in pack] for pack in made if len(pack) > 1):
        assert max(own) <= LONGEST_PACKED and sum(own) <= PACK_TOKENS


def test_short_passes_are_shared_evenly():
    assert list(map(len, packs([32] * 10, 2))) == [5, 5]
    assert list(map(len, packs([32] * 3, 2))) == [1, 2]
    assert list(map(len, packs([32] * 3, 4))) == [1, 1, 1]
