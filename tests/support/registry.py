"""A real image registry, CNCF Distribution, that serves HTTPS with a private CA."""

import base64
import json
from contextlib import contextmanager
from dataclasses import dataclass

import trustme
import yaml

from mcp_operator.demo.processes import Child, free_port, listening
from mcp_operator.demo.toolchain import cached
from tests.support.installs import unpack_debian_packages

USER, PASSWORD = "puller", "pull-password"
PASSWORD_BCRYPT = "$2b$04$Ke2lxGruuEoRQI2FHFKFU.MQG9AkwAJ3XJ7mbZyhU8pb94dbi5dzi"


@dataclass(frozen=True)
class Registry:
    address: str
    ca: str


def registry_program():
    def build(folder):
        unpack_debian_packages(folder, "docker-registry")

    return cached("registry", "docker-registry", build) / "root/usr/bin/docker-registry"


def docker_config(location, password=PASSWORD):
    """The text of a pull Secret's .dockerconfigjson."""
    return json.dumps({"auths": {location: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}}})


def password_login(folder):
    (folder / "htpasswd").write_text(f"{USER}:{PASSWORD_BCRYPT}\n")
    return {"htpasswd": {"realm": "registry", "path": str(folder / "htpasswd")}}


@contextmanager
def running_registry(folder, host="127.0.0.1", auth=None, authority=None):
    """Registries with the same `folder` hold the same images. `auth` is that section of its configuration."""
    authority, port = authority or trustme.CA(), free_port()
    identity, config = folder / f"{port}.pem", folder / f"{port}.yaml"
    authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(identity)
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(folder / "images")}},
        "http": {"addr": f"{host}:{port}", "tls": {"certificate": str(identity), "key": str(identity)}},
    }
    config.write_text(yaml.safe_dump(settings | ({"auth": auth} if auth else {})))
    with Child([registry_program(), "serve", config], folder / f"{port}.log") as child:
        child.wait_until(lambda: listening(port, host), "the registry to listen")
        yield Registry(f"{host}:{port}", authority.cert_pem.bytes().decode())
