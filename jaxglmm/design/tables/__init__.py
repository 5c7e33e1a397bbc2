"""CSV, TSV, Excel and Parquet files."""
