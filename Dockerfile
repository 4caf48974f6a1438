FROM rust:1.95-bookworm AS build
WORKDIR /build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/build/target \
    cargo install --locked --path . --root /out && mkdir /out/data

# The C library and the root certificates; no shell and no package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/belfry /usr/local/bin/belfry
COPY --from=build --chown=65532:65532 /out/data /data
ENV BELFRY_LISTEN=0.0.0.0:8080 BELFRY_DATA_DIR=/data
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["belfry"]
