import json
from pathlib import Path

from pytest_trt import catalog
from pytest_trt.catalog import RELEASES
from pytest_trt.graph.features import limits

TABLE = json.loads(Path(catalog.__file__).with_name("operators.json").read_bytes())


def test_each_release_names_its_parser():
    assert len(TABLE["parsers"]) == len(TABLE["revisions"]) == len(RELEASES)


def test_a_node_can_have_each_feature_of_the_table():
    features = {name.removeprefix("ignores ") for name in TABLE["releases"]}
    uses = {name for name in features if not name.startswith(("the ", "refuses "))}
    told = {
        feature.format(operator)
        for operators, feature, _ in limits.LIMITS
        for operator in operators.split()
    }
    assert uses - told == {"local functions"}
