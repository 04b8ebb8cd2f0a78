"""Requests that a well-behaved client would never send, and what came of them."""

import http.client
import re
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
from botocore.exceptions import ClientError
from support.server import new_client

from trainshed.aws_protocol.auth.signing import sign_headers


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def code(self):
        found = re.search(rb'<Code>(.*?)</Code>|"__type": "(.*?)"', self.body)
        return found and (found[1] or found[2]).decode()


@contextmanager
def refused(code, saying=""):
    with pytest.raises(ClientError) as caught:
        yield
    error = caught.value.response["Error"]
    assert error["Code"] == code, error
    assert saying in error["Message"]


def client(server, service, region="us-east-1", access_key=None, secret_key=None, **config):
    keys = (access_key or server.access_key, secret_key or server.secret_key)
    return new_client(service, server.url, keys, region, **config)


def signed(server, method, path, headers=None, body=b"", service="s3"):
    return sign_headers(
        method,
        path,
        {"host": urlsplit(server.url).netloc} | (headers or {}),
        body,
        access_key=server.access_key,
        secret_key=server.secret_key,
        region="us-east-1",
        service=service,
    )


def connect(server):
    return closing(http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=60))


def answer_of(connection):
    response = connection.getresponse()
    return Answer(response.status, response.headers, response.read())


def send(server, method, path, headers=None, body=None):
    with connect(server) as connection:
        connection.request(method, path.removeprefix(server.url), body, headers or {})
        return answer_of(connection)


def send_signed(server, method, path, headers=None, body=b"", service="s3"):
    return send(server, method, path, signed(server, method, path, headers, body, service), body)


def stored_files(server):
    return sorted(path for path in (server.home / "objects").rglob("*") if path.is_file())
