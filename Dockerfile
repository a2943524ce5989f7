# docs/deployment.md shows how to run this image. tests/test_dockerfile.py runs this file's commands.
ARG BASE=python:3.13-slim
FROM ${BASE}

# Extras to install, with commas between them: postgres, redis, mcp, langgraph, documents, models
ARG EXTRAS=""
COPY pyproject.toml README.md /src/
COPY gateway /src/gateway
COPY adapters /src/adapters
RUN python3 -m venv /opt/once-gateway \
 && /opt/once-gateway/bin/pip install --no-cache-dir "/src${EXTRAS:+[$EXTRAS]}"

# /data holds the SQLite store. /state holds its mark of progress, which must survive a restore of /data.
RUN install -d /config && install -d -o 10001 -g 10001 -m 0700 /data /state /home/gateway
VOLUME ["/data", "/state"]
ENV PATH=/opt/once-gateway/bin:$PATH \
    HOME=/home/gateway \
    USER=gateway \
    PYTHONUNBUFFERED=1 \
    GATEWAY_CONFIG=/config/config.yaml \
    GATEWAY_DEFAULT_STORE=/data/gateway.db \
    XDG_STATE_HOME=/state

# A number, so that Kubernetes can see that it is not root.
USER 10001:10001
WORKDIR /home/gateway
EXPOSE 8080

# It reads server.port from the configuration. A migration may delay the first start.
HEALTHCHECK --interval=30s --timeout=15s --start-period=5m CMD ["gateway", "ready", "--host", "127.0.0.1"]

# No shell stands in between, so SIGTERM reaches the gateway. --host does not move the console from loopback.
CMD ["gateway", "serve", "--host", "0.0.0.0"]
