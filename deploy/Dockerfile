# From the top of the checkout: docker build -f deploy/Dockerfile -t sqmon .
FROM python:3.11-slim AS build
COPY pyproject.toml README.md /src/
COPY sqmon /src/sqmon
RUN python -m venv /opt/sqmon && /opt/sqmon/bin/pip install --no-cache-dir /src

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin sqmon \
    && install -d -o sqmon -g sqmon -m 700 /var/cache/sqmon /var/lib/sqmon
COPY --from=build /opt/sqmon /opt/sqmon
COPY deploy/sqmon.yaml /etc/sqmon/sqmon.yaml
ENV PATH=/opt/sqmon/bin:$PATH NUMBA_CACHE_DIR=/var/cache/sqmon
# By number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
# Kernels are compiled for the host's processor at the first start, and kept here.
VOLUME /var/cache/sqmon
EXPOSE 5877 9877
HEALTHCHECK --interval=15s --timeout=10s --start-period=2m \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:9877/-/ready')"]
ENTRYPOINT ["sqmon"]
CMD ["run", "/etc/sqmon/sqmon.yaml"]
