"""A user's file: from its bytes to a table, and from the table to conversations and labels."""
