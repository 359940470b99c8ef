package main

import (
	"bytes"
	"compress/gzip"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// configOf is what the Dockerfile's last stage sets, which a test checks.
func configOf(version string) v1.Config {
	return v1.Config{
		// A number, so that the kubelet can verify runAsNonRoot.
		User:         "65532:65532",
		Env:          []string{"PATH=/usr/bin"},
		WorkingDir:   "/",
		ExposedPorts: map[string]struct{}{"8080/tcp": {}},
		Entrypoint:   []string{"/usr/bin/drover"},
		Cmd:          []string{"server"},
		Labels:       map[string]string{ocispec.AnnotationVersion: version},
	}
}

func imageOf(p platform, version string) (v1.Image, error) {
	plain, err := tarOf(p.files)
	if err != nil {
		return nil, err
	}
	// The library would compress the layer anew each time that it reads it.
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if _, err := writer.Write(plain); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(static.NewLayer(packed.Bytes(), types.OCILayer).Compressed, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{OS: "linux", Architecture: p.arch, Config: configOf(version), RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func indexOf(platforms []platform, version string) (v1.ImageIndex, error) {
	index := v1.ImageIndex(empty.Index)
	for _, p := range platforms {
		image, err := imageOf(p, version)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: p.arch}},
		})
	}
	return index, nil
}

// writeArchive writes an OCI layout as a tar file. containerd names what it imports drover:VERSION, the charts' default.
func writeArchive(path string, index v1.ImageIndex, version string) error {
	dir, err := os.MkdirTemp("", "drover-image-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	_, err = layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: v1.Descriptor{
		Annotations: map[string]string{ocispec.AnnotationRefName: version, "io.containerd.image.name": "docker.io/library/drover:" + version},
	}}))
	if err != nil {
		return err
	}
	var files []file
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files = append(files, file{name, 0o644, data})
		return err
	})
	if err != nil {
		return err
	}
	packed, err := tarOf(files)
	if err != nil {
		return err
	}
	return os.WriteFile(path, packed, 0o644)
}
