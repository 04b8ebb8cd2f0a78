import os

from support.server import CACHE


def keep_clients_off_aws():
    """Whatever forgets to point a client at its server must fail, not reach AWS."""
    for name in [
        name for name in os.environ if name.startswith(("AWS_", "SAGEMAKER_", "TRAINSHED_"))
    ]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        SAGEMAKER_USER_CONFIG_OVERRIDE=os.devnull,
        # Nor may a test look at the machine's own images or registry passwords.
        DOCKER_HOST=f"unix://{CACHE}/no-docker.sock",
        CONTAINER_HOST=f"unix://{CACHE}/no-podman.sock",
        DOCKER_CONFIG=str(CACHE / "no-docker"),
        UV_CACHE_DIR=str(CACHE / "uv"),
        RATTLER_CACHE_DIR=str(CACHE / "rattler"),
    )
