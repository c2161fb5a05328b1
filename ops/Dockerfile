# From the root of the repository: docker build -f ops/Dockerfile -t cairngraph:0.1.0 .

ARG PYTHON_VERSION=3.11

FROM rust:1.95-slim-bookworm AS rust

# The full image has the C++ compiler.
FROM python:${PYTHON_VERSION}-bookworm AS build
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
# Without HNSWLIB_NO_NATIVE, the image would crash on any CPU older than the one that built it.
ENV CARGO_HOME=/usr/local/cargo \
    RUSTUP_HOME=/usr/local/rustup \
    PATH=/opt/cairngraph/bin:/usr/local/cargo/bin:$PATH \
    HNSWLIB_NO_NATIVE=1 \
    PIP_NO_CACHE_DIR=1
WORKDIR /source
# The slowest to compile has a layer of its own, which a change to the sources does not undo.
COPY constraints.txt .
RUN python -m venv /opt/cairngraph && pip install -c constraints.txt hnswlib
COPY . .
RUN pip install -c constraints.txt '.[genai]'

FROM python:${PYTHON_VERSION}-slim-bookworm
# The base image has no bytecode, and a process on a read-only root cannot save any.
RUN python -m compileall -q -x 'site-packages|/tests?/' /usr/local/lib/python3* \
    && groupadd --gid 10001 cairngraph \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp cairngraph \
    && install -d -o 10001 -g 10001 /var/lib/cairngraph /var/cache/cairngraph
COPY --from=build /opt/cairngraph /opt/cairngraph
ENV PATH=/opt/cairngraph/bin:$PATH \
    CAIRNGRAPH_DATA=/var/lib/cairngraph/data \
    CAIRNGRAPH_LISTEN=0.0.0.0:7800 \
    CAIRNGRAPH_HTTP=0.0.0.0:8100 \
    HF_HOME=/var/cache/cairngraph
# Fails the build if the Raft binding, or a library that compiled code needs, is missing.
# A server imports several of these only when a call first needs them.
RUN python -c "import cairngraph_node._raft, cairngraph_ops.process.foreground, cryptography.x509, \
    hnswlib, networkit, onnxruntime, pyarrow.parquet, re2, scipy.sparse, Stemmer, tokenizers, \
    websockets, yaml"
USER 10001:10001
EXPOSE 7800 8100
ENTRYPOINT ["cairngraph"]
CMD ["serve"]
