# One node and one Apache Kafka broker, for a laptop. See docs/guides/deploying.md.
name: wasmill

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # A client is told the address of the listener that it came in by, so containers and the host each need one.
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka-data:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 30s
      timeout: 20s
      start_period: 90s
    restart: unless-stopped

  # wasmill creates its control topics, and no others.
  topics:
    image: apache/kafka:4.4.0
    entrypoint: [sh, -ec]
    command:
      - |
        for topic in customers customers-clean customers-dead; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 \
            --create --if-not-exists --partitions 4 --topic "$$topic"
        done
    depends_on:
      kafka:
        condition: service_healthy

  wasmill:
    image: wasmill:local
    pull_policy: build
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    environment:
      KAFKA_BROKERS: kafka:19092
      WASMILL_TOKEN: ${WASMILL_TOKEN:?choose a token for the console and the API}
    ports:
      - 127.0.0.1:8640:8640
    volumes:
      # The folder, and not the file: a mounted file stays the old one when an editor replaces it.
      - ./config:/etc/wasmill:ro
      - state:/var/lib/wasmill
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than node.shutdown_timeout.
    stop_grace_period: 75s
    restart: unless-stopped
    depends_on:
      topics:
        condition: service_completed_successfully

volumes:
  kafka-data:
  state:
