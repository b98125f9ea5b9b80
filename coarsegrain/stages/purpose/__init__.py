"""What the small model is for. A purpose suggests the stages, and names the experiment that grades it."""
