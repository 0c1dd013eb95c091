"""Checks a glob a file at a time, on Dask workers or in this process, with the result of checking it whole."""
