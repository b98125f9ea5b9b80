import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.io import Load, load
from tests.graphs import cycle

anndata = pytest.importorskip("anndata")


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    counts = sp.csr_matrix(rng.poisson(1, (12, 5)).astype(np.float32))
    return anndata.AnnData(counts, obsm={"X_pca": rng.random((12, 3))}, obsp={"connectivities": cycle(12)})


def test_an_entry_is_found_in_memory_in_a_file_and_in_a_backed_object(cells, tmp_path):
    cells.write_h5ad(file := tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(file, backed="r")
    for data in (cells, file, backed):
        assert np.array_equal(load(Load(features="X_pca"), data).features, cells.obsm["X_pca"])
        assert (load(Load(features="X"), data).features != cells.X).nnz == 0
        with pytest.raises(cg.InputError, match="'X_umap' is neither.*X_pca"):
            load(Load(features="X_umap"), data)
    backed.file.close()


def test_the_saved_config_repeats_the_run(cells, tmp_path):
    cells.write_h5ad(file := tmp_path / "cells.h5ad")
    result = cg.coarsen(file, size=3, load={"features": "X_pca"}, output=tmp_path / "out")
    again = cg.run(tmp_path / "out" / "config.yaml", output=tmp_path / "again")
    assert np.array_equal(again.labels, result.labels) and "features" in again.report


def test_a_name_needs_anndata():
    with pytest.raises(cg.InputError, match="no file 'X_pca', and only AnnData"):
        cg.coarsen(cycle(12), size=3, load={"features": "X_pca"})
