"""What every stage builds on: the data, the component classes, their registry and the backend seam."""
