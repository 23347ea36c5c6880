"""The results directory: its layout, file formats and record index."""
