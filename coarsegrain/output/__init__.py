"""What a run gives back: the result, its folder and its report."""
