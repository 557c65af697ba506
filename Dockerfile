# Any Debian 12 or later will do.
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${BASE_IMAGE} AS runtime
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    ca-certificates git gnupg openssh-client procps python3 tini tzdata \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
# ssh refuses to run for a user that has no passwd entry.
RUN groupadd --gid 10001 gitsync \
 && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home --shell /usr/sbin/nologin gitsync \
 && install -d -o 10001 -g 10001 /var/cache/gitsync
ENV PATH=/opt/gitsync/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    GITSYNC_TOOLS_DIR=/opt/gitsync/tools

FROM runtime AS build
# Behind a proxy with its own certificate authority, mount the bundle and name it here.
ARG CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
COPY pyproject.toml constraints.txt README.md /src/
COPY gitsync /src/gitsync
RUN export SSL_CERT_FILE="${CA_BUNDLE}" PIP_CERT="${CA_BUNDLE}" \
 && python3 -m venv /opt/gitsync/venv \
 && pip install --no-cache-dir --constraint /src/constraints.txt /src \
 && gitsync tools install \
 && gitsync tools install cosign \
 && chmod -R a+rX /opt/gitsync

FROM runtime
COPY --from=build /opt/gitsync /opt/gitsync
# Only /tmp and the cache are written to, so the root file system may be read-only.
ENV HOME=/tmp GITSYNC_CACHE_DIR=/var/cache/gitsync LANG=C.UTF-8 PYTHONUNBUFFERED=1
USER 10001:10001
EXPOSE 9292
# git and ssh leave orphans, which tini reaps.
ENTRYPOINT ["tini", "-s", "--", "gitsync"]
CMD ["run", "-c", "/etc/gitsync/config/gitsync.yaml"]
