# Builds what a release consists of, and keeps it as artifacts. It publishes nothing.
name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: build-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: pipx run --spec 'cibuildwheel==3.*' cibuildwheel --output-dir dist
        env:
          # The binding uses the stable ABI, so this wheel serves every later Python too.
          CIBW_BUILD: cp311-manylinux_*
          CIBW_BEFORE_ALL: >-
            curl --proto =https -sSf https://sh.rustup.rs
            | sh -s -- -y --profile minimal --default-toolchain 1.95.0
          CIBW_ENVIRONMENT: PATH=$HOME/.cargo/bin:$PATH HNSWLIB_NO_NATIVE=1
          CIBW_TEST_COMMAND: cairngraph demo --cluster
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ runner.arch }}
          path: dist/*-cp311-abi3-*.whl
          if-no-files-found: error

  image:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: docker build -f ops/Dockerfile -t cairngraph:local .
      - name: Run a cluster of it
        run: |
          CAIRNGRAPH_ADMIN_KEY=$(openssl rand -hex 32)
          export CAIRNGRAPH_ADMIN_KEY COMPOSE_FILE=ops/compose.yaml
          trap 'docker compose logs; docker compose down --volumes' EXIT
          docker compose up --wait --wait-timeout 300
          docker compose exec -T -e CAIRNGRAPH_API_KEY="$CAIRNGRAPH_ADMIN_KEY" router \
            cairngraph cluster verify --at grpc://127.0.0.1:7800
      - run: docker save cairngraph:local | gzip >image.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ runner.arch }}
          path: image.tar.gz

  source-and-chart:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build --sdist --outdir dist
      - run: helm package helm/cairngraph --destination dist
      - uses: actions/upload-artifact@v4
        with:
          name: source-and-chart
          path: dist/
