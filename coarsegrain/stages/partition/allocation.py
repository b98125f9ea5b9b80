from coarsegrain.constraints.allocation import among_components, carriers  # noqa: F401
