# From the repository's root: docker build -f deploy/Dockerfile -t wasmill:local .

FROM rust:1.95-bookworm AS build
# librdkafka is built with CMake. The image has the C++ compiler, make and Perl already.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends cmake && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --locked --release --package wasmill && cp target/release/wasmill /wasmill

# The same Debian release as above, since the binary links to its C library.
FROM debian:bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 wasmill \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin wasmill \
    && install -d -o wasmill -g wasmill -m 0700 /var/lib/wasmill
COPY --from=build /wasmill /usr/local/bin/wasmill
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/wasmill/
COPY engine/console/vendor/preact/LICENSE /usr/share/doc/wasmill/LICENSE-preact
# Makes /var/lib/wasmill the default `node.state_dir`.
ENV XDG_CACHE_HOME=/var/lib
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Every command then finds /etc/wasmill/wasmill.toml without -c.
WORKDIR /etc/wasmill
EXPOSE 8640
ENTRYPOINT ["wasmill"]
CMD ["run"]
