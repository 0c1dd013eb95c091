"""The one table type: columns of values and codes, whatever the format they came from."""
