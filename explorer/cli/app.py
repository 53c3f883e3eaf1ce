import os
import sys
from typing import Annotated

import typer

from explorer import plugins, settings


def app(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="8501, or the next that is free.")
    ] = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Start no jobs, take no uploads, delete nothing.")
    ] = False,
    plugin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE_OR_MODULE", help="Your own code, for the app's jobs. Repeatable."
        ),
    ] = None,
) -> None:
    from streamlit.web.cli import main as streamlit

    if plugin:
        listed = filter(None, [os.environ.get(plugins.VARIABLE), *plugin])
        os.environ[plugins.VARIABLE] = os.pathsep.join(listed)
    if read_only:
        os.environ["EXPLORER_READ_ONLY"] = "1"
    # Streamlit reads the .streamlit/config.toml beside the script, wherever it is started.
    arguments = ["run", str(settings.APP_FOLDER / "app.py")]
    if port:
        arguments += ["--server.port", str(port)]
    sys.exit(streamlit(arguments, prog_name="streamlit"))
