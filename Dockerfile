# docker build --build-arg VERSION=1.2.3 -t drover:1.2.3 .
#
# One image serves as the server, the agent and the CLI. scripts/package builds the same one without Docker.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN --mount=type=cache,target=/go/pkg/mod go mod download
COPY LICENSE main.go ./
COPY pkg pkg
COPY scripts/image scripts/image
ARG TARGETARCH
ARG VERSION=dev
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -buildvcs=false \
    -ldflags="-s -w -X github.com/drover-io/drover/pkg/internal/base/version.stamped=$VERSION" -o /drover . && \
    go run ./scripts/image --rootfs /rootfs $TARGETARCH=/drover

FROM scratch
ARG VERSION=dev
COPY --from=build /rootfs /
LABEL org.opencontainers.image.version=$VERSION
ENV PATH=/usr/bin
WORKDIR /
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/bin/drover"]
CMD ["server"]
