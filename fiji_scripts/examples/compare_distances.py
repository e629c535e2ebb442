"""Jython: tracks the open image with three linking distances, and counts the tracks of each."""

from ij import IJ
from ij.measure import ResultsTable

image = IJ.getImage()
for distance in ("1", "3", "6"):
    options = "method=log-lap show=[Results table] max_distance=" + distance
    IJ.run(image, "Track with spotlink", options)
    table = ResultsTable.getResultsTable("Tracks")
    tracks = {table.getStringValue("track_id", row) for row in range(table.size())}
    IJ.log("Distance " + distance + ": " + str(len(tracks - {"", "NaN"})) + " tracks")
