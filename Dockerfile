# docker build --build-arg VERSION=1.2.3 -t drover:1.2.3 .
#
# One image serves as the server, the agent and the CLI.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN --mount=type=cache,target=/go/pkg/mod go mod download
COPY main.go ./
COPY pkg pkg
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags="-s -w -X github.com/drover-io/drover/pkg/internal/version.stamped=$VERSION" -o /drover .

# Helm, Git and kustomize run in process, so the binary needs only CA certificates beside it.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /drover /usr/bin/drover
COPY LICENSE /usr/share/doc/drover/LICENSE
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/bin/drover"]
CMD ["server"]
