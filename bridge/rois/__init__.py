"""ImageJ ROIs: spots and tracks as points, and areas as regions of interest."""

from bridge.rois.regions import read_regions

__all__ = ["read_regions"]
