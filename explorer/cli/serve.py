from typing import Annotated

import typer

from explorer.cli import common
from explorer.cli.detector_choice import Fpr, OperatingPointName
from explorer.detector.runs import catalogue
from explorer.serve.access import KEY_VARIABLE, api_key_for
from explorer.serve.limits import Limits
from explorer.store.folder import Store


def serve(
    model: Annotated[str, typer.Argument(help="A model that has a detector, or a detector file.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    host: Annotated[
        str, typer.Option(help=f"Any but a loopback address needs a key in {KEY_VARIABLE}.")
    ] = "127.0.0.1",
    run_id: common.RunId = None,
    operating_point: OperatingPointName = "strict",
    fpr: Fpr = None,
    queue: Annotated[
        int, typer.Option(min=1, help="How many inputs may wait before requests get 429.")
    ] = Limits.queued_inputs,
    trust_remote_code: common.TrustRemoteCode = False,
) -> None:
    # No other command should wait for FastAPI to load.
    from explorer.serve import app, server

    api_key = api_key_for(host)
    with server.bind(host, port) as listener:
        detector, description = catalogue.load(Store(), model, run_id, fpr, trust_remote_code)
        common.note(description)
        # Load the model now, so that the first request is quick and a fault shows at once.
        detector.score(["Hello"], operating_point=operating_point)
        limits = Limits(queued_inputs=queue)
        routes = app.create_app(detector, description, operating_point, limits, api_key)
        listener.listen()
        common.note(f"Serving {detector.model} at {server.address_of(listener)}/v1")
        server.run(routes, listener)
