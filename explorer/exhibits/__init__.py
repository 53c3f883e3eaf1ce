"""A query, its figure and the words that go with them, for the pages and the report alike."""
