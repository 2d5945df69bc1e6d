FROM python:3.13-slim

# "[cluster]" adds Dask.
ARG EXTRAS=""

ENV PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PYTHONUNBUFFERED=1

COPY pyproject.toml README.md /src/
COPY service /src/service
RUN pip install "/src${EXTRAS}" && useradd --create-home --uid 10001 ebshrink

USER 10001
WORKDIR /home/ebshrink

# Inside the container only. Whoever publishes the port decides who can reach it.
ENV EBSHRINK_HOST=0.0.0.0 \
    EBSHRINK_PORT=8000
EXPOSE 8000

HEALTHCHECK --interval=15s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client; from ebshrink.api.settings import Settings; c = http.client.HTTPConnection('127.0.0.1', Settings().port); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]

CMD ["ebshrink", "serve"]
