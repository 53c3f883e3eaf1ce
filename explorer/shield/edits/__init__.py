"""The safety edits, a file each. `catalogue` lists them."""
