"""Node features on a graph: their propagation, the classes that they predict, and the test of a grouping."""
