# Build from the repository's root: docker build -f deploy/Dockerfile -t scorer .
FROM python:3.15-slim

# The leak audit of `scorer init` and `scorer admin check` runs git.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source

# Mount the competition's directory at /competition, and the directory of its key at /config/scorer.
ENV XDG_CONFIG_HOME=/config
USER 1000:1000
WORKDIR /competition
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz', timeout=10)"]
ENTRYPOINT ["scorer"]
CMD ["serve"]
