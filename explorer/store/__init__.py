"""A folder of immutable DuckDB files, and typed queries over them."""
