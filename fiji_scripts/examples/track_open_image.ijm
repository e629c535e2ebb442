// Tracks the open image, and counts the spots in the table.
// What is left out, such as the radius, is estimated.

run("Track with spotlink", "method=log-lap max_missed=1 options=[--min-length 3] show=[Results table]");
print("Spots: " + Table.size("Tracks"));
