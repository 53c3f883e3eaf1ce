"""The Python API: what the commands do, with pandas tables for results."""

import explorer.features  # noqa: F401
