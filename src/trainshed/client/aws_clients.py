"""Makes boto3 clients for our own server, which read none of the user's AWS settings."""

import os
from typing import Any

import boto3
import botocore.session
from botocore.config import Config

from trainshed.client.connection import Connection, trusted_certificates
from trainshed.core.account import DEFAULT_REGION


def local_client(connection: Connection, service: str) -> Any:
    unread = (None, None, os.devnull, None)
    session = botocore.session.Session(
        {"profile": (None, None, None, None), "config_file": unread, "credentials_file": unread}
    )
    session.set_credentials(connection.keys.access_key, connection.keys.secret_key)
    return boto3.Session(botocore_session=session).client(
        service,
        DEFAULT_REGION,
        endpoint_url=connection.address.url,
        config=Config(proxies={}),
        verify=trusted_certificates(),
    )
