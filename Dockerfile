# One image for the operator, the panel, gateways, and the bridges of servers that name no image of their own.
# BASE is any Debian 12 or later with Node on PATH.
ARG BASE=docker.io/library/node:24-bookworm-slim

FROM ${BASE} AS system
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git patchelf python3 python3-venv \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --user-group --home-dir /home/mcp --create-home mcp

FROM system AS dependencies
WORKDIR /source
COPY pyproject.toml constraints.txt ./
# Behind a proxy that has its own CA, build with --secret id=ca,src=BUNDLE.pem.
# Only the demo needs py-rattler and rich.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export SSL_CERT_FILE=/run/secrets/ca PIP_CERT=/run/secrets/ca; fi \
    && python3 -m venv /build \
    && /build/bin/pip install --quiet --no-cache-dir --no-compile --constraint constraints.txt uv hatchling \
    && python3 -m venv --without-pip /opt/mcp-operator \
    && printf '%s\n' py-rattler rich >excludes.txt \
    && /build/bin/uv pip install --quiet --no-cache --compile-bytecode --python /opt/mcp-operator \
        --constraints constraints.txt --excludes excludes.txt --requirements pyproject.toml \
    && cp /build/bin/uv /build/bin/uvx /opt/mcp-operator/bin/

FROM dependencies AS build
COPY . .
RUN /build/bin/hatchling build --target wheel \
    && /build/bin/uv pip install --quiet --no-cache --no-deps --python /opt/mcp-operator dist/*.whl \
    && python3 -m compileall -q /opt/mcp-operator/lib/*/site-packages/mcp_operator \
    && /opt/mcp-operator/bin/python deploy/image/portable_bridge.py /opt/mcp-operator/portable-bridge \
    && mkdir /opt/mcp-operator/commands \
    && for command in mcp-operator kubectl-mcp uv uvx; do ln -s "../bin/$command" /opt/mcp-operator/commands/; done

FROM system
COPY --from=build /opt/mcp-operator /opt/mcp-operator
# Not its bin folder: a server's `python3` must not be the operator's environment.
ENV PATH=/opt/mcp-operator/commands:/usr/local/bin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["mcp-operator"]
CMD ["--help"]
