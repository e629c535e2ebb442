"""The science: arrays and tables in, tables out. No files, no Java, no printing."""
