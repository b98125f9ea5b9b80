"""The figures of a result, and `report.html`. All of it is plain SVG and HTML without scripts."""
