"""The eigenpairs of a `Pencil`."""
