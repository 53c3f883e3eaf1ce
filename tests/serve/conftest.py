import threading
from contextlib import ExitStack

import pytest
from openai import OpenAI

from explorer import Detector
from explorer.serve import server
from explorer.serve.app import create_app
from explorer.serve.limits import Limits
from tests.detector.tiny_trained import tiny_detector


@pytest.fixture(scope="session")
def detector():
    return Detector(tiny_detector())


@pytest.fixture
def serving(detector):
    """Starts a real server on loopback, and gives the official client for it."""
    with ExitStack() as running:

        def start(detector=detector, key=None, operating_point="balanced", **limits):
            listener = running.enter_context(server.bind("127.0.0.1", 0))
            listener.listen()
            address = server.address_of(listener)
            uvicorn = server.server_for(
                create_app(detector, "The tiny one", operating_point, Limits(**limits), key)
            )
            thread = threading.Thread(target=uvicorn.run, args=([listener],), daemon=True)
            thread.start()
            running.callback(thread.join, 30)
            running.callback(setattr, uvicorn, "should_exit", True)
            client = OpenAI(
                base_url=f"{address}/v1", api_key=key or "unused", max_retries=0, timeout=60
            )
            return running.enter_context(client)

        yield start
