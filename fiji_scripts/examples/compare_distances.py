# Jython: tracks the open image with three linking distances, and counts the tracks of each.

from ij import IJ
from ij.measure import ResultsTable

image = IJ.getImage()
for distance in (1, 3, 6):
    options = "method=log-lap max_distance=%s show=[Results table]" % distance
    IJ.run(image, "Track with spotlink", options)
    table = ResultsTable.getResultsTable("Tracks")
    tracks = set(table.getStringValue("track_id", row) for row in range(table.size()))
    IJ.log("Distance %s: %d tracks" % (distance, len(tracks - set(["", "NaN"]))))
