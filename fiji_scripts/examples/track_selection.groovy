// Tracks only the left half of the open image, and puts the result in the ROI Manager.

import ij.IJ
import ij.plugin.frame.RoiManager

def manager = RoiManager.getRoiManager()
def image = IJ.getImage()
image.setRoi(0, 0, image.width.intdiv(2), image.height)
IJ.run(image, "Track with spotlink", "method=log-lap show=[ROI Manager]")
IJ.log("ROIs: " + manager.count)
