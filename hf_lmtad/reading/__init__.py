"""Files and frames -> batches of points with typed values, in input order."""
