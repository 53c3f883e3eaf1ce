"""`shield check`: models against their base, with no edit fitted and no stress."""
