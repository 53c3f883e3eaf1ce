from explorer.prompts.sources import fetch_sources


def fetch() -> None:
    """Download the benchmark files, so that shared runs show their prompts' text."""
    for path in fetch_sources():
        print(path)
