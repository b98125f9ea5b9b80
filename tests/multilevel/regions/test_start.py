"""Regions around links that are far stronger than all others."""

import networkx as nx
import numpy as np
import pytest

import coarsegrain as cg


@pytest.mark.parametrize("length", [0, 1e-5])
@pytest.mark.parametrize("count", [1, 3, 40])
@pytest.mark.parametrize("purpose", ["diffusion", "flows"])
def test_a_short_circuit_lies_inside_a_group(length, count, purpose):
    rng = np.random.default_rng(0)
    lines = nx.to_pandas_edgelist(nx.convert_node_labels_to_integers(nx.grid_2d_graph(30, 30)))
    lines["reactance"] = np.exp(rng.normal(size=len(lines)))
    couplers = rng.choice(len(lines), count, replace=False)
    lines.loc[couplers, "reactance"] = length
    result = cg.coarsen(lines, size=150, purpose=purpose)
    groups = result.to_frame().group.sort_index().to_numpy()
    assert np.array_equal(groups[lines.source[couplers]], groups[lines.target[couplers]])
    assert result.report["verdict"]["grade"] != "Coarse"
