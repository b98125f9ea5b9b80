"""Any name that Python can hold survives a run and its saving."""

import networkx as nx
import pytest

import coarsegrain as cg

LATIN_1 = "caf\udce9"  # what os.listdir gives for a name that is not UTF-8
NODES = [LATIN_1, *"abcdefghi"]


@pytest.mark.parametrize(
    "settings",
    [
        {"structure": {"method": "stochastic", "targets": {LATIN_1: [LATIN_1], "other": ["i"]}}},
        {"structure": {"method": "stochastic", "start": {LATIN_1: 1.0}}},
        {"constraints": {"within": {node: node == LATIN_1 for node in NODES}}},
    ],
    ids=["target", "start", "within"],
)
def test_a_key_with_a_lone_surrogate(settings, tmp_path):
    result = cg.coarsen(nx.path_graph(NODES), size=4, **settings)
    result.save(tmp_path / "out")
    again = cg.run(result.config, nx.path_graph(NODES))
    assert result.size == 4 and again.labels.tolist() == result.labels.tolist()
