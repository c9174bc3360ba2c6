"""What the web page reads and does beyond the Python API: lists, results, the canvas and previews."""
