// Plugins > Tracking > Track with spotlink, for an ImageJ that has no Groovy.
// Written by "spotlink fiji install", which overwrites any changes.

PYTHON = "@PYTHON@";
METHODS = "@METHODS@";

requires("1.53t");
var hasCaller = indexOf("" + call("ij.Macro.getOptions"), "=") >= 0;
if (nImages == 0) fail("Open a movie first.");
image = getImageID();
Stack.getPosition(channel, slice, frame);

methods = split(METHODS, " ");
Dialog.create("Track with spotlink");
Dialog.addChoice("Method", methods, "auto");
Dialog.addString("Channel", channel, 8);
Dialog.addString("Radius", "auto", 8);
Dialog.addString("Threshold", "auto", 8);
Dialog.addString("Max_distance", "auto", 8);
Dialog.addString("Max_missed frames", "auto", 8);
Dialog.addString("Options", "", 28);
Dialog.addChoice("Show in", newArray("ROI Manager", "Results table", "Nothing"));
Dialog.addString("Save_to", "", 28);
Dialog.addMessage("Lengths are in pixels, or physical as in 0.4um. auto: estimate it.\n" +
    "Options: more, as on the command line, such as --min-length 5.\n" +
    "Save to: an .xml, .csv or .zip file, if you want one.");
Dialog.show();

job = "title=" + encoded(getTitle()) + "&method=" + Dialog.getChoice();
keys = newArray("channel", "radius", "threshold", "max_distance", "max_missed", "options", "save_to");
for (i = 0; i < keys.length; i++) job += "&" + keys[i] + "=" + encoded(Dialog.getString());
view = Dialog.getChoice();
// ImageJ would make a hidden one, which ends with this macro.
if (view == "ROI Manager" && is("Batch Mode") && !isOpen("ROI Manager"))
    fail("Open the ROI Manager before turning batch mode on, or save to a .zip file.");
job += "&show=" + encoded(view);
job += "&source=" + encoded(getInfo("image.directory") + getInfo("image.filename"));

folder = getDirectory("temp") + "spotlink" + d2s(getTime(), 0) + "-" + d2s(random * 1e9, 0);
File.makeDirectory(folder);
folder += File.separator;
export(image, folder);

// exec() hides the exit status, so Python's last line says how it went.
showStatus("spotlink: Tracking");
python = call("java.net.URLDecoder.decode", PYTHON, "UTF-8");
job += "&folder=" + encoded(folder);
output = exec(python, "-P", "-X", "utf8", "-m", "spotlink", "fiji", "run", job);
output = replace(output, "(?m)^progress .*\n", "");
finished = endsWith(output, "\ndone\n");
if (finished) {
    print(substring(output, 0, lastIndexOf(output, "\ndone\n")));
    showResult(view, folder);
}
files = getFileList(folder);
for (i = 0; i < files.length; i++) deleted = File.delete(folder + files[i]);
deleted = File.delete(folder);
showStatus("");

if (!finished) {
    start = indexOf(output, "Error: ");
    if (start >= 0) fail(substring(output, start + lengthOf("Error: ")));
    fail(python + " stopped without a result. Run: spotlink fiji doctor\n" + output);
}

// Shows a failure, and stops any macro that called this one too.
function fail(message) {
    if (hasCaller) call("ij.IJ.error", "spotlink", message);
    else showMessage("spotlink", message);
    exit();
}

// Percent-encoded, since Windows and Java would each mangle some paths.
function encoded(text) {
    return call("java.net.URLEncoder.encode", text, "UTF-8");
}

// Saves the pixels as they are now, through a copy, since saving renames an image.
function export(image, folder) {
    selection = selectionType();
    isArea = (selection >= 0 && selection <= 4) || selection == 9;
    if (isArea) saveAs("Selection", folder + "selection.roi");
    wasBatch = is("Batch Mode");
    if (!wasBatch) setBatchMode(true);
    run("Select None");
    run("Duplicate...", "duplicate");
    saveAs("Tiff", folder + "movie.tif");
    close();
    selectImage(image);
    if (selection >= 0) run("Restore Selection");
    if (!wasBatch) setBatchMode(false);
}

function showResult(view, folder) {
    if (view == "Results table") {
        Table.create("Tracks");
        if (File.exists(folder + "result.csv")) {
            close("Tracks");
            Table.open(folder + "result.csv");
            Table.rename("result.csv", "Tracks");
        }
    }
    if (File.exists(folder + "result.zip")) {
        tracked = split(File.openAsString(folder + "dimensions.txt"), " \n");
        depth = parseInt(tracked[0]);
        length = parseInt(tracked[1]);
        getDimensions(width, height, channels, slices, frames);
        if (frames != length) {
            print("Relabelled the image's " + length + " planes as frames, as they were tracked.");
            Stack.setDimensions(nSlices / (depth * length), depth, length);
        }
        roiManager("Open", folder + "result.zip");
    }
}
