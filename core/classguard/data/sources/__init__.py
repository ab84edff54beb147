"""The kinds of dataset: folders, lists, arrays, Parquet and Python objects."""
