"""An in-process `Sharded` matrix, to show that code keeps to the backend seam."""

import pickle

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.blocks import Sharded


class Shards(Sharded):
    """Like a cluster, it sees only copies of the function and its arguments."""

    def __init__(self, blocks):
        self.blocks = blocks
        self.cuts = np.cumsum([0] + [block.shape[0] for block in blocks]).tolist()
        self.shape = (self.cuts[-1], blocks[0].shape[1])
        self.nnz = sum(block.nnz for block in blocks)
        self.dtype = blocks[0].dtype

    @classmethod
    def of(cls, matrix, count=3):
        cuts = np.linspace(0, matrix.shape[0], count + 1).astype(int)
        return cls([sp.csr_array(matrix)[start:stop] for start, stop in zip(cuts, cuts[1:], strict=False)])

    def map_rows(self, function, *shared, by_row=()):
        results = []
        for index, block in enumerate(self.blocks):
            start, stop = self.cuts[index : index + 2]
            own = [part.blocks[index] if isinstance(part, Shards) else part[start:stop] for part in by_row]
            copy, arguments = pickle.loads(pickle.dumps((function, (block, start, *own, *shared))))
            results.append(copy(*arguments))
        return results

    def transform(self, function, *shared, by_row=()):
        return Shards(self.map_rows(function, *shared, by_row=by_row))

    def transposed(self):
        return Shards.of(sp.vstack(self.blocks).T, len(self.blocks))
