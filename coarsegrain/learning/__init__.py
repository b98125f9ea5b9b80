"""Node features on a graph: their propagation, and the classes that they predict."""
