"""The tables that the tools derive from NVIDIA's source."""

import json
from pathlib import Path

import pytest

from pytest_trt import catalog
from pytest_trt.catalog import RELEASES, flags, plugins, spans


@pytest.mark.parametrize("name", ["builder", "flags", "plugins"])
def test_a_table_names_a_revision_of_every_release(name):
    stored = json.loads(Path(catalog.__file__).with_name(f"{name}.json").read_text())
    assert tuple(catalog.asked_for(tag.lstrip("v")) for tag in stored["revisions"]) == RELEASES


def test_a_flag_can_go_and_come_back():
    lacking = set(RELEASES) - set(flags.releases_with("--consistency"))
    assert lacking == {(10, minor) for minor in range(4, 13)}


def test_a_flag_of_another_program_in_the_same_file_does_not_count():
    assert flags.releases_with("--int8")[-1] == (10, 16)
    assert flags.releases_with("--serialized") == ()


def test_stock_plugins():
    assert plugins.releases_with("EfficientNMS_TRT") == RELEASES
    assert plugins.releases_with("BatchedNMSDynamic_TRT")[-1] == (10, 16)
    assert plugins.releases_with("ModulatedDeformConv2d")[0] == (8, 6)
    assert plugins.releases_with("YoloLayer_TRT") == ()


def test_a_removed_plugin_has_a_replacement_unless_nvidia_names_none():
    removed = {name for name, has_it in spans.table("plugins").items() if has_it[-1] < RELEASES[-1]}
    assert {name for name in removed if not plugins.instead(name)} == {
        *("CoordConvAC", "Proposal", "ProposalDynamic")
    }
