FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/spamd-filter \
 && /opt/spamd-filter/bin/pip install --no-cache-dir '.[postgres]' \
 && /opt/spamd-filter/bin/pip uninstall --yes pip setuptools

FROM python:3.11-slim
COPY --from=build /opt/spamd-filter /opt/spamd-filter
RUN useradd --uid 10025 --user-group --home-dir /var/lib/spamd-filter spamd-filter \
 && install --directory --owner spamd-filter --group spamd-filter --mode 700 /var/lib/spamd-filter

# Other containers and hosts are still turned away until SPAMD_ALLOWED_NETWORKS names them.
ENV PATH=/opt/spamd-filter/bin:$PATH \
    SPAMD_STATE_DIR=/var/lib/spamd-filter \
    SPAMD_SMTP__LISTEN=0.0.0.0:10025 \
    SPAMD_HTTP__LISTEN=0.0.0.0:9783
USER 10025:10025
VOLUME /var/lib/spamd-filter
EXPOSE 10025 9783
HEALTHCHECK --start-period=30s CMD ["python", "-c", \
    "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:9783/readyz')"]
ENTRYPOINT ["spamd"]
CMD ["serve"]
