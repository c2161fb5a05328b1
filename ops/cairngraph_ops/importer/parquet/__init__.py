"""Parquet files. `values` turns Arrow's types into ours, exactly or not at all."""
