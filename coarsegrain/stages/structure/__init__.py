"""Graph -> System: the matrix that stands for the input, and its rules."""
