# Put WORKQUEUE_API_TOKEN in .env, then `make docker-up`. See docs/how-to/deploy.md.
name: workqueue

x-service: &service
  build: .
  init: true
  restart: unless-stopped
  environment:
    REDIS_URL: redis://valkey:6379/0
    WORKQUEUE_API_TOKEN: ${WORKQUEUE_API_TOKEN:?put a long random token in .env}
  depends_on:
    valkey:
      condition: service_healthy

services:
  valkey:
    image: valkey/valkey:9
    command: valkey-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    restart: unless-stopped
    volumes:
      - valkey:/data
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 2s
      start_period: 60s

  producer:
    <<: *service
    command: python producer.py
    ports:
      - 127.0.0.1:${PORT_PRODUCER:-8080}:8080

  worker:
    <<: *service
    command: python worker.py
    # Longer than WORKQUEUE_GRACE, so that the worker can hand back what has not finished.
    stop_grace_period: 35s

volumes:
  valkey:
