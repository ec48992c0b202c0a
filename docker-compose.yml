# The whole pipeline on real servers: synthetic payments, a drift part-way, and a flag.
#
#   docker compose up                        the dashboard is at http://127.0.0.1:8400
#   docker compose exec monitor cat token    its token, unless you set TAUWATCH_TOKEN
#   docker compose up --scale scorer=3       more scorers
#   docker compose down --volumes            start afresh
name: tauwatch

x-tauwatch: &tauwatch
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["work:/work"]
  environment:
    TAUWATCH_KAFKA: kafka:19092
    TAUWATCH_REDIS: redis://redis:6379/0
    TAUWATCH_TOKEN: ${TAUWATCH_TOKEN:-}
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }
    train: { condition: service_completed_successfully }

x-healthcheck: &healthcheck
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 60s

services:
  kafka:
    image: apache/kafka:4.1.0
    user: appuser
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    # Setting one property drops all of the image's defaults, so these are complete.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      <<: *healthcheck
      interval: 10s
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]

  redis:
    image: redis:7.4-alpine
    user: redis
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *healthcheck
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  train:
    <<: *tauwatch
    depends_on: {}
    command:
      - sh
      - -ec
      - |
        test -f token || (umask 077; python -c 'import secrets; print(secrets.token_urlsafe(24))' > token)
        test -f payments.parquet || tauwatch synth --rows 280000 --days 140 --fraud-rate 0.01 --out payments.parquet
        test -f model.tauwatch || tauwatch train payments.parquet --engine xgboost --trees 100 --fractions 21/14/65 --out model.tauwatch

  replay:
    <<: *tauwatch
    # Every `up` starts it again.
    command: [
      tauwatch, replay, payments.parquet, --model, model.tauwatch, --scenario, slide, --strength, "2",
      --speed, "${SPEED:-50000}", --skip-finished,
    ]

  scorer:
    <<: *tauwatch
    restart: unless-stopped
    command:
      - sh
      - -ec
      - |
        export TAUWATCH_TOKEN="$${TAUWATCH_TOKEN:-$$(cat token)}"
        exec tauwatch consume --model model.tauwatch --metrics-host 0.0.0.0 --metrics-port 8401
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8401/healthz')"]

  monitor:
    <<: *tauwatch
    restart: unless-stopped
    ports: ["127.0.0.1:8400:8400"]
    command:
      - sh
      - -ec
      - |
        export TAUWATCH_TOKEN="$${TAUWATCH_TOKEN:-$$(cat token)}"
        exec tauwatch monitor --host 0.0.0.0 --port 8400
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8400/healthz')"]

volumes:
  kafka:
  redis:
  work:
