"""What a process of ours does before anything else. Programs that import us are left alone."""

import gc

# Python's default is 700, at which its collections take a third of the time of a large import.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_less_often() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
