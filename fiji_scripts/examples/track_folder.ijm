// Tracks every TIFF in a folder, saving NAME.csv beside each. It stops at the first failure.
// Headless: fiji --headless -macro track_folder.ijm /path/to/folder

folder = getArgument();
if (folder == "") folder = getDirectory("Choose a folder of movies");
names = getFileList(folder);

setBatchMode(true);
for (i = 0; i < names.length; i++) {
    if (!matches(names[i], "(?i)[^.].*\\.tiff?")) continue;
    open(folder + "/" + names[i]);
    table = folder + "/" + File.getNameWithoutExtension(names[i]) + ".csv";
    run("Track with spotlink", "method=auto show=Nothing save_to=[" + table + "]");
    close();
}
