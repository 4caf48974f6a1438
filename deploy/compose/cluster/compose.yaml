# Two nodes behind a proxy, with MySQL, Redis, RabbitMQ, Elasticsearch, Prometheus and Grafana.
# No password has a default: run ./make-env first.
name: belfry-cluster

services:
  belfry:
    build: ../../..
    deploy:
      replicas: 2
    environment:
      BELFRY_ADMIN_TOKEN: ${BELFRY_ADMIN_TOKEN:?run ./make-env}
      BELFRY_SECRET_KEY: ${BELFRY_SECRET_KEY:?run ./make-env}
      BELFRY_DATABASE_URL: mysql://belfry:${MYSQL_PASSWORD:?run ./make-env}@mysql/belfry
      BELFRY_REDIS_URL: redis://:${REDIS_PASSWORD:?run ./make-env}@redis
      BELFRY_AMQP_URL: amqp://belfry:${RABBITMQ_PASSWORD:?run ./make-env}@rabbitmq/%2f
      BELFRY_ELASTICSEARCH_URL: http://elastic:${ELASTIC_PASSWORD:?run ./make-env}@elasticsearch:9200
      BELFRY_PUBLIC_URL: ${BELFRY_PUBLIC_URL:-}
      BELFRY_LOG_FORMAT: json
    # The others may come later.
    depends_on:
      mysql:
        condition: service_healthy
    read_only: true
    # Uploads pass through it.
    tmpfs: /tmp
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 50s
    restart: unless-stopped

  proxy:
    image: caddy:2.11
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
    restart: unless-stopped

  mysql:
    image: mysql:8.4
    environment:
      MYSQL_DATABASE: belfry
      MYSQL_USER: belfry
      MYSQL_PASSWORD: ${MYSQL_PASSWORD}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes:
      - mysql:/var/lib/mysql
    healthcheck:
      # By TCP, which the server that runs during the first set-up does not answer.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 5s
      start_period: 2m
    restart: unless-stopped

  # Only a cache, so it keeps nothing.
  redis:
    image: redis:8
    command: [--requirepass, "${REDIS_PASSWORD}", --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    restart: unless-stopped

  rabbitmq:
    image: rabbitmq:4.2
    # Its data is filed under the host's name.
    hostname: rabbitmq
    ports:
      - 127.0.0.1:5672:5672
    environment:
      RABBITMQ_DEFAULT_USER: belfry
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD}
    volumes:
      - rabbitmq:/var/lib/rabbitmq
    restart: unless-stopped

  elasticsearch:
    image: elasticsearch:9.1.5
    environment:
      discovery.type: single-node
      xpack.security.enabled: "true"
      xpack.security.http.ssl.enabled: "false"
      ELASTIC_PASSWORD: ${ELASTIC_PASSWORD}
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    volumes:
      - elasticsearch:/usr/share/elasticsearch/data
    restart: unless-stopped

  # It has no sign-in, so it has no published port.
  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [metrics-token]
    volumes:
      - ../../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.2.0
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-env}
    volumes:
      - ../../grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ../../grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  metrics-token:
    environment: BELFRY_METRICS_TOKEN

volumes:
  mysql:
  rabbitmq:
  elasticsearch:
  prometheus:
  grafana:
