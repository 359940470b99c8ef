package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"

	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// A Bundle's files are one layer of one manifest, as Fleet stores them.
const (
	bundleArtifactType = "application/fleet.manifest"
	bundleLayerType    = "application/fleet.file"
	bundleTag          = "latest"
)

var bundleLimit = sizeLimit{what: "the files of a Bundle", bytes: 100 << 20}

// storageAccess returns the access for pushing to a registry, or for pulling from it.
func storageAccess(s *desired.Storage, push bool) (Access, error) {
	username, password := s.Data[desired.KeyAgentUsername], s.Data[desired.KeyAgentPassword]
	if push || username == nil {
		username, password = s.Data[desired.KeyUsername], s.Data[desired.KeyPassword]
	}
	access := Access{Username: values.Line(username), Password: values.Line(password)}
	access.CA = values.JoinPEM(s.Data["cacerts"])
	plain, httpErr := boolKey(s.Data, "basicHTTP")
	skip, skipErr := boolKey(s.Data, "insecureSkipTLS")
	insecure, insecureErr := boolKey(s.Data, "insecure")
	access.PlainHTTP, access.InsecureSkipTLSVerify = plain, skip || insecure && s.Data["insecureSkipTLS"] == nil
	if err := errors.Join(httpErr, skipErr, insecureErr, access.Validate()); err != nil {
		return Access{}, fmt.Errorf("the Secret for OCI storage: %w", err)
	}
	return access, nil
}

func (c *Charts) openStorage(storage *desired.Storage, id string, push bool) (*session, error) {
	access, err := storageAccess(storage, push)
	if err != nil {
		return nil, err
	}
	s, err := c.open(Ref{Repo: storage.Reference + "/" + id}, access)
	if err == nil {
		s.forBundles = true
	}
	return s, err
}

// PullBundle returns the files with that ID, as they were pushed. The bytes are shared, and must not be changed.
// The ID is their digest, so neither a moved tag nor a changed layer can pass.
func (c *Charts) PullBundle(ctx context.Context, storage *desired.Storage, id string) ([]byte, error) {
	s, err := c.openStorage(storage, id, false)
	if err != nil {
		return nil, err
	}
	what := "the Bundle's files at " + storage.Address(id)
	fresh := freshness{since: c.now().Add(-movingMaxAge), staleInOutage: true}
	layer, err := c.layers.get(ctx, s, fresh, request[ocispec.Descriptor]{
		kind: kindManifest, name: bundleTag, what: what,
		fetch: func(ctx context.Context, _ ocispec.Descriptor) (ocispec.Descriptor, error) {
			return s.bundleLayer(ctx, id)
		},
	})
	if err != nil {
		return nil, err
	}
	found, err := c.archives.get(ctx, s, freshness{}, request[archive]{
		kind: kindBundle, name: layer.Digest.String(), what: what,
		fetch: func(ctx context.Context, _ archive) (archive, error) {
			data, err := s.readLayer(ctx, layer, bundleLimit)
			if err == nil && digest.FromBytes(data) != layer.Digest {
				err = errOtherFiles
			}
			return archive{data: data}, err
		},
	})
	return found.data, err
}

var errOtherFiles = errors.New("what the registry holds there does not match the ID, and is not deployed: " +
	`find out who changed it; "drover sync" of the GitRepo pushes it again`)

// bundleLayer returns the layer whose digest the ID stands for.
func (s *session) bundleLayer(ctx context.Context, id string) (ocispec.Descriptor, error) {
	_, data, err := s.readManifest(ctx, bundleTag)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	var manifest ocispec.Manifest
	// What is no manifest has no layers.
	_ = json.Unmarshal(data, &manifest)
	for _, l := range manifest.Layers {
		if l.Digest.Validate() == nil && l.Size >= 0 && strings.HasPrefix(l.Digest.String(), "sha256:"+id[len("s-"):]) {
			return ocispec.Descriptor{MediaType: l.MediaType, Digest: l.Digest, Size: l.Size}, nil
		}
	}
	return ocispec.Descriptor{}, errOtherFiles
}

// PushBundle stores files under their ID, unless they are there.
func (c *Charts) PushBundle(ctx context.Context, storage *desired.Storage, id string, files []byte) error {
	s, err := c.openStorage(storage, id, true)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if err := s.push(ctx, id, files); err != nil {
		return s.explain("pushing the Bundle's files to "+storage.Address(id), err)
	}
	return nil
}

func (s *session) push(ctx context.Context, id string, files []byte) error {
	repository := s.repository()
	layer, config := content.NewDescriptorFromBytes(bundleLayerType, files), ocispec.DescriptorEmptyJSON
	for _, blob := range []struct {
		ocispec.Descriptor
		data []byte
	}{{layer, files}, {config, config.Data}} {
		exists, err := repository.Blobs().Exists(ctx, blob.Descriptor)
		if err == nil && !exists {
			err = repository.Blobs().Push(ctx, blob.Descriptor, bytes.NewReader(blob.data))
		}
		if err != nil {
			return err
		}
	}
	// A registry whose tags are immutable refuses even the same manifest again.
	stored, err := s.bundleLayer(ctx, id)
	if err == nil && stored.Size == layer.Size {
		return nil
	} else if err != nil && !errors.Is(err, errdef.ErrNotFound) && !errors.Is(err, errOtherFiles) {
		return err
	}
	layer.Annotations = map[string]string{"id": id}
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		ArtifactType: bundleArtifactType, Config: config, Layers: []ocispec.Descriptor{layer},
	})
	if err != nil {
		return err
	}
	descriptor := content.NewDescriptorFromBytes(ocispec.MediaTypeImageManifest, manifest)
	return repository.PushReference(ctx, descriptor, bytes.NewReader(manifest), bundleTag)
}
