// Plugins > Tracking > Track with spotlink: tracks the open image in Python. Esc cancels.
// Written by "spotlink fiji install", which overwrites any changes.

import ij.IJ
import ij.ImagePlus
import ij.Macro
import ij.Prefs
import ij.WindowManager
import ij.gui.GenericDialog
import ij.io.FileSaver
import ij.io.RoiEncoder
import ij.measure.ResultsTable
import ij.plugin.frame.RoiManager
import java.awt.GraphicsEnvironment
import java.nio.file.Files
import java.util.concurrent.TimeUnit

PYTHON = "@PYTHON@"
METHODS = "@METHODS@"

class Failure extends RuntimeException {
    Failure(String message) { super(message) }
}

/** Returns the caller's image. ImageJ keeps that per thread, and Fiji gives a script a new one. */
ImagePlus chosenImage() {
    def hooks = IJ.fields.find { it.name == "_hooks" }?.get(null)
    def threads = [Thread.currentThread()] + (hooks?.threadAncestors?.toList() ?: [])
    return threads.findResult { WindowManager.tempImageTable[it] } ?: WindowManager.currentImage
}

/** Returns the dialog's fields by their macro keys, or null if it was cancelled. */
Map ask(ImagePlus image) {
    // A macro must not depend on what was last typed in the dialog.
    boolean remembers = Macro.options == null
    def last = { String key, String usual -> remembers ? Prefs.get("spotlink." + key, usual) : usual }
    def dialog = new GenericDialog("Track with spotlink")
    dialog.addChoice("Method", METHODS.split(" "), last("method", "auto"))
    dialog.addStringField("Channel", image.channel as String, 8)
    def estimated = ["Radius", "Threshold", "Max_distance", "Max_missed frames"]
    estimated.each { dialog.addStringField(it, last(Macro.trimKey(it), "auto"), 8) }
    dialog.addStringField("Options", last("options", ""), 28)
    String[] views = ["TrackMate", "ROI Manager", "Results table", "Nothing"]
    dialog.addChoice("Show in", views, last("show", "TrackMate"))
    dialog.addStringField("Save_to", "", 28)
    dialog.addMessage("Lengths are in pixels, or physical as in 0.4um. auto: estimate it.\n" +
        "Options: more, as on the command line, such as --min-length 5.\n" +
        "Save to: an .xml, .csv or .zip file, if you want one.")
    dialog.showDialog()
    if (dialog.wasCanceled()) return null

    def fields = [method: dialog.nextChoice, channel: dialog.nextString]
    estimated.each { fields[Macro.trimKey(it)] = dialog.nextString }
    fields += [options: dialog.nextString, show: dialog.nextChoice, save_to: dialog.nextString]
    if (remembers) fields.each { key, value -> Prefs.set("spotlink." + key, value as String) }
    return fields
}

/** Saves the pixels as they are now, through a stand-in, since saving renames an image. */
void export(ImagePlus image, File folder) {
    def standIn = new ImagePlus(image.title, image.getStack())
    standIn.setDimensions(image.getNChannels(), image.getNSlices(), image.getNFrames())
    standIn.setCalibration(image.calibration)
    if (!new FileSaver(standIn).saveAsTiff(new File(folder, "movie.tif").path))
        throw new Failure("Cannot copy the image to ${folder}. Free some space there.")
    if (image.roi?.isArea()) RoiEncoder.save(image.roi, new File(folder, "selection.roi").path)
}

/** Runs Python, showing its progress. Returns false if it was cancelled. */
boolean runPython(Map fields) {
    // Percent-encoded, since Windows and Java would each mangle some paths.
    def job = fields.collect { key, value -> key + "=" + URLEncoder.encode(value, "UTF-8") }
    def python = URLDecoder.decode(PYTHON, "UTF-8")
    if (!new File(python).isFile())
        throw new Failure("There is no Python at ${python}. Run again: spotlink fiji install")
    def command = [python, "-P", "-X", "utf8", "-m", "spotlink", "fiji", "run", job.join("&")]
    def process = new ProcessBuilder(command as String[]).redirectErrorStream(true).start()
    def lines = []
    def reader = Thread.startDaemon {
        try {
            process.inputStream.eachLine("UTF-8") { line ->
                def progress = line =~ /^progress (\d+) (.*)/
                if (progress.matches()) {
                    IJ.showStatus("spotlink: ${progress.group(2)} (Esc cancels)")
                    IJ.showProgress(progress.group(1) as int, 101)
                } else {
                    lines << line
                }
            }
        } catch (IOException ignored) {
            // Cancelling closes the stream.
        }
    }
    try {
        while (!process.waitFor(50, TimeUnit.MILLISECONDS))
            if (IJ.escapePressed()) return false
    } finally {
        if (process.alive) process.destroy()
        if (!process.waitFor(3, TimeUnit.SECONDS)) process.destroyForcibly().waitFor()
        reader.join(3000)
        IJ.showProgress(1.0d)
    }
    if (process.exitValue() != 0) {
        int start = lines.findIndexOf { it.startsWith("Error: ") }
        throw new Failure(start >= 0 ? lines.drop(start).join("\n") - "Error: " :
            "Python stopped with status ${process.exitValue()}. Run: spotlink fiji doctor\n" +
            lines.takeRight(10).join("\n"))
    }
    lines.findAll { it != "done" }.each { IJ.log(it) }
    return true
}

/** Opens TrackMate's window on the open image, instead of on the file that the XML names. */
void showInTrackMate(ImagePlus image, File xml) {
    // Compiled here, so that the rest of the command does not need TrackMate.
    new GroovyShell(getClass().classLoader, new Binding(image: image, xml: xml)).evaluate('''
        import fiji.plugin.trackmate.LoadTrackMatePlugIn
        import fiji.plugin.trackmate.io.TmXmlReader
        class Reader extends TmXmlReader {
            ij.ImagePlus image
            Reader(File file) { super(file) }
            ij.ImagePlus readImage() { image }
        }
        class Loader extends LoadTrackMatePlugIn {
            ij.ImagePlus image
            protected TmXmlReader createReader(File file) {
                def reader = new Reader(file)
                reader.image = image
                return reader
            }
        }
        new Loader(image: image).run(xml.path)
    ''')
}

void show(String view, ImagePlus image, File folder) {
    def result = folder.listFiles().find { it.name.startsWith("result.") }
    if (view == "Results table") {
        (result ? ResultsTable.open(result.path) : new ResultsTable()).show("Tracks")
    } else if (result) {
        def (slices, frames) = new File(folder, "dimensions.txt").text.split(" ")*.toInteger()
        if (frames != image.getNFrames()) {
            IJ.log("Relabelled the image's ${frames} planes as frames, as they were tracked.")
            image.setDimensions(image.stackSize.intdiv(slices * frames) as int, slices, frames)
        }
        if (view == "TrackMate") showInTrackMate(image, result)
        // A macro in batch mode may have a hidden ROI Manager of its own.
        else (RoiManager.getInstance2() ?: RoiManager.getRoiManager()).runCommand("Open", result.path)
    }
}

void track() {
    def image = chosenImage()
    if (image == null) throw new Failure("Open a movie first.")
    def fields = ask(image)
    if (fields == null) return
    if (GraphicsEnvironment.isHeadless()) {
        if (!fields.save_to.trim()) throw new Failure("Headless, nothing can be shown. Give save_to.")
        fields.show = "Nothing"
    }
    def file = image.originalFileInfo
    def folder = Files.createTempDirectory("spotlink").toFile()
    try {
        IJ.resetEscape()
        IJ.showStatus("spotlink: Starting (Esc cancels)")
        export(image, folder)
        fields += [folder: folder.path, fiji: IJ.getDirectory("imagej") ?: "", title: image.title]
        if (file?.directory && file.fileName) fields.source = file.directory + file.fileName
        if (runPython(fields)) {
            show(fields.show, image, folder)
            IJ.showStatus("")
        } else {
            IJ.log("spotlink was cancelled.")
            Macro.abort()
        }
    } finally {
        folder.deleteDir()
    }
}

/** Shows a failure, and stops any macro that called the command. */
void report(Exception error) {
    try {
        if (error.message == Macro.MACRO_CANCELED) Macro.abort()
        else IJ.error("spotlink", error instanceof Failure ? error.message : error.toString())
    } catch (RuntimeException ignored) {
        // ImageJ throws as it stops the macro, and Fiji would print that as a crash.
    }
}

// Fiji only logs what a script throws, and a calling macro would carry on without a result.
try {
    track()
} catch (Exception error) {
    report(error)
}
return null
