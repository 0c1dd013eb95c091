"""Reads and writes Parquet files through pyarrow, on all cores."""

# This key in a field's metadata marks strings that were a text file's cells, some of them numbers or dates.
CELLS = b"dqengine:cells"
