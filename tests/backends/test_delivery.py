"""A node agent's client and the server's route, with no scheduler between them."""

import socket
import threading
from types import SimpleNamespace

import pytest
import uvicorn
from starlette.applications import Starlette
from support.jobs import tarball

from trainshed.backends.cluster.agent.server_client import ServerClient
from trainshed.backends.cluster.agent_session import AgentSession, NodeAssignment
from trainshed.backends.cluster.messages import AgentBootstrap, Step
from trainshed.backends.cluster.routes import node_route
from trainshed.core.errors import UserError
from trainshed.core.workspace import Workspace


def test_output_that_can_never_be_unpacked_is_refused_and_not_sent_for_ever(tmp_path):
    listener = socket.create_server(("127.0.0.1", 0))
    bootstrap = AgentBootstrap(
        "id", f"http://127.0.0.1:{listener.getsockname()[1]}", "token", None, []
    )
    session = AgentSession(NodeAssignment([], bootstrap), Workspace(tmp_path), 0, lambda: None)
    session.reach(Step.BEGUN)
    app = Starlette(routes=[node_route(lambda token: (SimpleNamespace(error=None), session))])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        client = ServerClient(bootstrap)
        client.call("upload", tarball({"../out": "1"}), name="", offset=0)
        with pytest.raises(UserError, match=r"output's member .* would land outside"):
            client.call("reached", step="delivered")
    finally:
        server.should_exit = True
        thread.join()
