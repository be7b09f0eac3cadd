"""Predicates, paging, aggregations and projections, as this client encodes them."""

import pytest
from hazelcast import aggregator, predicate, projection
from hazelcast.core import HazelcastJsonValue

from support import Jar, squares

JARS = [Jar("plum", 250), Jar("Peach", 500), Jar("fig", 125), Jar("pear", 250)]


@pytest.fixture(params=["compact", "json"])
def jars(request, mine, theirs):
    for key, jar in enumerate(JARS):
        theirs.set(key, jar if request.param == "compact" else HazelcastJsonValue(vars(jar)))
    return mine


def test_predicates(jars):
    jars.add_index(["grams"])
    light = predicate.less("grams", 250)
    for condition, keys in [
        (predicate.equal("grams", 250), [0, 3]),
        (predicate.not_equal("grams", 250), [1, 2]),
        (predicate.greater_or_equal("grams", 250.5), [1]),
        (predicate.between("grams", 200, 500), [0, 1, 3]),
        (predicate.in_("fruit", "fig", "kiwi"), [2]),
        (predicate.like("fruit", "p%"), [0, 3]),
        (predicate.ilike("fruit", "pea%"), [1, 3]),
        (predicate.regex("fruit", "p.{3}"), [0, 3]),
        (predicate.or_(light, predicate.equal("__key", 0)), [0, 2]),
        (predicate.and_(predicate.true(), predicate.not_(light)), [0, 1, 3]),
        (predicate.sql("grams = 250 AND fruit != 'plum'"), [3]),
        (predicate.false(), []),
    ]:
        assert sorted(jars.key_set(condition)) == keys, condition
    jars.remove_all(predicate.not_(light))
    assert [key for key, _ in jars.entry_set(predicate.true())] == [2]


def test_aggregations_and_projections(jars):
    assert jars.aggregate(aggregator.count(), predicate.equal("grams", 250)) == 2
    assert jars.aggregate(aggregator.fixed_point_sum("grams")) == 1125
    assert jars.aggregate(aggregator.number_avg("grams")) == 281.25
    assert jars.aggregate(aggregator.max_("fruit")) == "plum"
    assert jars.aggregate(aggregator.distinct("grams")) == {125, 250, 500}
    assert jars.aggregate(aggregator.min_by("grams")).key == 2
    assert sorted(jars.project(projection.single_attribute("grams"))) == [125, 250, 250, 500]
    rows = jars.project(projection.multi_attribute("fruit", "grams"), predicate.less("grams", 200))
    assert list(rows) == [["fig", 125]]


def test_paging(mine):
    mine.put_all(squares(8))
    pages = predicate.paging(predicate.greater("this", 0), 3)
    assert list(mine.values(pages)) == [1, 4, 9]
    pages.page = 2
    assert list(mine.values(pages)) == [49]
    pages.previous_page()
    assert list(mine.values(pages)) == [16, 25, 36]
