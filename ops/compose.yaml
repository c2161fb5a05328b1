# Three nodes and a router on one machine, at grpc://127.0.0.1:7800.
#
#   export CAIRNGRAPH_ADMIN_KEY=$(openssl rand -hex 32)
#   docker compose -f ops/compose.yaml up --build --wait

name: cairngraph

x-container: &container
  image: cairngraph:local
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *container
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    certificates: {condition: service_completed_successfully}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as web; web.urlopen("http://127.0.0.1:8100/readyz")
    interval: 5s
    timeout: 5s
    start_period: 2m

x-node-variables: &node-variables
  CAIRNGRAPH_PEERS: 1=node-1:7800,2=node-2:7800,3=node-3:7800
  CAIRNGRAPH_CLUSTER_TLS: /etc/cairngraph/tls

services:
  # Makes the members' certificate, the first time.
  certificates:
    <<: *container
    build: {context: .., dockerfile: ops/Dockerfile}
    entrypoint: [sh, -c]
    command:
      - test -d /var/lib/cairngraph/tls || cairngraph cluster make-tls --to /var/lib/cairngraph/tls
    volumes: ["certificates:/var/lib/cairngraph"]

  node-1:
    <<: *server
    command: [node, --id=1]
    environment: *node-variables
    volumes: ["node-1:/var/lib/cairngraph", "certificates:/etc/cairngraph:ro"]

  node-2:
    <<: *server
    command: [node, --id=2]
    environment: *node-variables
    volumes: ["node-2:/var/lib/cairngraph", "certificates:/etc/cairngraph:ro"]

  node-3:
    <<: *server
    command: [node, --id=3]
    environment: *node-variables
    volumes: ["node-3:/var/lib/cairngraph", "certificates:/etc/cairngraph:ro"]

  router:
    <<: *server
    command: [router]
    environment:
      CAIRNGRAPH_NODE_ADDRESSES: node-1:7800,node-2:7800,node-3:7800
      CAIRNGRAPH_CLUSTER_TLS: /etc/cairngraph/tls
      CAIRNGRAPH_ADMIN_KEY: ${CAIRNGRAPH_ADMIN_KEY:?set it to a secret of your own}
    ports: ["127.0.0.1:7800:7800", "127.0.0.1:8100:8100"]
    volumes: ["models:/var/cache/cairngraph", "certificates:/etc/cairngraph:ro"]

volumes:
  certificates:
  node-1:
  node-2:
  node-3:
  models:
