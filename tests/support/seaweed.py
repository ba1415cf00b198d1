"""SeaweedFS, a real S3 server, on loopback."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager
from unittest import mock

import fsspec

from tests.support.commands import wait_until
from tests.support.ports import free_port

KEY, SECRET = "test-key", "test-s3cr3t"


@contextmanager
def s3_server(folder):
    """Gives a client and the server's process. The bucket `runs` exists, and the environment points at it."""
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = [
        f"{name}.port{kind}" for name in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    ]
    ports = {service: free_port() for service in services}
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=64"]
    command += [f"-dir={folder}", f"-s3.config={folder}/s3.json", *(f"-{k}={v}" for k, v in ports.items())]
    server = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    environment = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    try:
        with mock.patch.dict(os.environ, environment):
            wait_until(is_up)
            files = fsspec.filesystem("s3", use_listings_cache=False, skip_instance_cache=True)
            files.mkdir("runs")
            yield files, server
    finally:
        server.kill()
        server.wait()
