"""`shield run`: its steps, the work behind each, and exporting an edit."""
