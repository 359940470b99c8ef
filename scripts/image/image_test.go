package main

import (
	"archive/tar"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

const license = "--license=../../LICENSE"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// binaryFor writes a file that stands for an architecture's binary, and returns the argument that names it.
func binaryFor(t *testing.T, arch string) string {
	path := filepath.Join(t.TempDir(), "drover")
	check(t, os.WriteFile(path, []byte("built for "+arch), 0o600))
	return arch + "=" + path
}

// readArchive returns the one index that an archive holds.
func readArchive(t *testing.T, archive string) v1.ImageIndex {
	dir := t.TempDir()
	check(t, exec.Command("tar", "-xf", archive, "-C", dir).Run())
	outer := must(layout.ImageIndexFromPath(dir))
	return must(outer.ImageIndex(must(outer.IndexManifest()).Manifests[0].Digest))
}

func describe(mode fs.FileMode, data []byte) string {
	return fmt.Sprintf("%s %x", mode, sha256.Sum256(data))
}

func filesIn(t *testing.T, image v1.Image) map[string]string {
	files := map[string]string{}
	for reader := tar.NewReader(mutate.Extract(image)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		files[filepath.Clean(header.Name)] = describe(header.FileInfo().Mode(), must(io.ReadAll(reader)))
	}
}

func TestArchiveAndRegistryGetOneImageForEachArchitecture(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository, archive := strings.TrimPrefix(server.URL, "http://")+"/drover", filepath.Join(t.TempDir(), "image.tar")
	check(t, run([]string{license, "--version=1.2.3", "--archive", archive, "--push", repository, binaryFor(t, "amd64"), binaryFor(t, "arm64")}))

	tag := must(name.NewTag(repository + ":1.2.3"))
	index := readArchive(t, archive)
	check(t, validate.Index(index))
	if stored, pushed := must(index.Digest()), must(remote.Head(tag)).Digest; stored != pushed {
		t.Errorf("the archive has %s, and the registry %s", stored, pushed)
	}
	for _, arch := range []string{"amd64", "arm64"} {
		image := must(remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		if got, want := filesIn(t, image)["usr/bin/drover"], describe(0o755, []byte("built for "+arch)); got != want {
			t.Errorf("the binary for %s is %s, want %s", arch, got, want)
		}
	}

	again := filepath.Join(t.TempDir(), "image.tar")
	check(t, run([]string{license, "--version=1.2.3", "--archive", again, binaryFor(t, "amd64"), binaryFor(t, "arm64")}))
	if sha256.Sum256(must(os.ReadFile(archive))) != sha256.Sum256(must(os.ReadFile(again))) {
		t.Error("the same binaries gave another archive")
	}
}

func TestImageTrustsThePublicRoots(t *testing.T) {
	pool, roots := x509.NewCertPool(), rootCertificates()
	if count := strings.Count(string(roots), "BEGIN CERTIFICATE"); !pool.AppendCertsFromPEM(roots) || count < 50 {
		t.Errorf("the image has %d roots", count)
	}
}

// TestDockerfileGivesTheSameImage follows the Dockerfile without an engine: how it compiles, which files it copies, and what it sets.
func TestDockerfileGivesTheSameImage(t *testing.T) {
	dockerfile := strings.ReplaceAll(string(must(os.ReadFile("../../Dockerfile"))), "\\\n", "")
	build, final, found := strings.Cut(dockerfile, "\nFROM scratch\n")
	if !found {
		t.Fatal("the last stage has a base image")
	}

	settings := regexp.MustCompile(`CGO_ENABLED=\d|-trimpath|-buildvcs=\w+| -tags[= ]\S+|-ldflags="[^"]*"`)
	script := strings.ReplaceAll(string(must(os.ReadFile("../package"))), "$version", "$VERSION")
	if difference := cmp.Diff(settings.FindAllString(script, -1), settings.FindAllString(build, -1)); difference != "" {
		t.Errorf("they compile differently (-scripts/package +Dockerfile):\n%s", difference)
	}
	if !regexp.MustCompile(`go run \./scripts/image --rootfs /rootfs \$TARGETARCH=/drover\n`).MatchString(build) {
		t.Error("the Dockerfile does not fill /rootfs with this program")
	}

	archive, rootfs := filepath.Join(t.TempDir(), "image.tar"), t.TempDir()
	check(t, run([]string{license, "--version=1.2.3", "--archive", archive, binaryFor(t, "amd64")}))
	check(t, run([]string{license, "--rootfs", rootfs, binaryFor(t, "amd64")}))
	index := readArchive(t, archive)
	image := must(index.Image(must(index.IndexManifest()).Manifests[0].Digest))
	copied := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(rootfs), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != "." {
			data, _ := os.ReadFile(filepath.Join(rootfs, path)) // a folder has none
			copied[path] = describe(must(entry.Info()).Mode(), data)
		}
		return err
	}))
	if difference := cmp.Diff(filesIn(t, image), copied); difference != "" {
		t.Errorf("the files differ (-scripts/package +Dockerfile):\n%s", difference)
	}
	if difference := cmp.Diff(must(image.ConfigFile()).Config, configIn(t, strings.ReplaceAll(final, "$VERSION", "1.2.3"))); difference != "" {
		t.Errorf("the settings differ (-scripts/package +Dockerfile):\n%s", difference)
	}
}

func configIn(t *testing.T, stage string) v1.Config {
	config := v1.Config{ExposedPorts: map[string]struct{}{}, Labels: map[string]string{}}
	for line := range strings.Lines(stage) {
		line = strings.TrimSpace(line)
		switch instruction, argument, _ := strings.Cut(line, " "); instruction {
		case "", "#", "ARG":
		case "USER":
			config.User = argument
		case "WORKDIR":
			config.WorkingDir = argument
		case "ENV":
			config.Env = append(config.Env, argument)
		case "EXPOSE":
			config.ExposedPorts[argument+"/tcp"] = struct{}{}
		case "LABEL":
			key, value, _ := strings.Cut(argument, "=")
			config.Labels[key] = value
		case "ENTRYPOINT":
			check(t, json.Unmarshal([]byte(argument), &config.Entrypoint))
		case "CMD":
			check(t, json.Unmarshal([]byte(argument), &config.Cmd))
		default:
			if line != "COPY --from=build /rootfs /" {
				t.Errorf("scripts/package does nothing like %q", line)
			}
		}
	}
	return config
}
