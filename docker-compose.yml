# docker compose up                     the service, at http://127.0.0.1:8000
# docker compose --profile cluster up   also a Dask scheduler, at tcp://127.0.0.1:8786, and two workers

x-locked-down: &locked-down
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-dask: &dask
  <<: *locked-down
  profiles: [cluster]
  build:
    context: .
    args:
      EXTRAS: "[cluster]"
  # Workers read and write the files themselves, as a user who may write to that folder.
  volumes: ["${EBSHRINK_DATA:-./data}:/data"]
  working_dir: /data
  user: "${EBSHRINK_USER:-10001}"
  # A scheduler runs any code that it is sent, so the service is kept off its network.
  networks: [cluster]
  # The image's check is for the HTTP service.
  healthcheck:
    disable: true

services:
  ebshrink:
    <<: *locked-down
    build: .
    read_only: true
    ports: ["127.0.0.1:8000:8000"]
    environment:
      EBSHRINK_API_KEY: ${EBSHRINK_API_KEY:-}
      EBSHRINK_ROOT_PATH: ${EBSHRINK_ROOT_PATH:-}
      EBSHRINK_WORKERS: ${EBSHRINK_WORKERS:-}
    # Longer than the deadline, so that requests in flight finish.
    stop_grace_period: 310s

  scheduler:
    <<: *dask
    command: [dask, scheduler, --port, "8786", --no-dashboard]
    ports: ["127.0.0.1:8786:8786"]

  worker:
    <<: *dask
    command: [dask, worker, "tcp://scheduler:8786", --no-dashboard]
    depends_on: [scheduler]
    deploy:
      replicas: 2

networks:
  cluster:
