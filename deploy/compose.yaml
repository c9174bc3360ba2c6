# AGENT=/path/to/agent POSTGRES_PASSWORD=... ASI_TOKEN=... docker compose up
# The user in the image (id 1000) must be able to write backstory.md there. Model keys go in the folder's .env.

x-asi: &asi
  build: {context: .., dockerfile: deploy/Dockerfile}
  volumes: ["${AGENT:?}:/agent"]
  environment:
    ASI_DATABASE_URL: postgresql://asi@database/agent
    ASI_DATABASE_PASSWORD: ${POSTGRES_PASSWORD:?}
    ASI_TOKEN: ${ASI_TOKEN:?}
  depends_on:
    database: {condition: service_healthy}
  restart: unless-stopped
  stop_grace_period: 30s

services:
  database:
    image: postgres:15
    environment: {POSTGRES_USER: asi, POSTGRES_DB: agent, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, asi], interval: 2s}
    restart: unless-stopped

  server:
    <<: *asi
    command: [serve, --host, 0.0.0.0, --allow-host, localhost]
    ports: ["127.0.0.1:8765:8765"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8765/readyz')"]

  worker:
    <<: *asi
    deploy: {replicas: 2}

volumes:
  data:
