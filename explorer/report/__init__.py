"""One self-contained HTML report, with its tables as CSV and LaTeX."""
