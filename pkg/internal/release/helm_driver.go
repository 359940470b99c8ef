package release

import (
	helm "helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage/driver"
)

// helmDriver shows a history to Helm. It answers reads from memory, and stamps what Helm writes.
type helmDriver struct {
	history *history
	owner   Owner
	// stamp goes on the record that Helm creates.
	stamp stamp
	// revision and values go into that record too, unless it is a rollback's.
	revision *rendered
	values   map[string]any
	// redo is a revision that Helm is not shown, so that the new attempt takes its number.
	redo *record
	// created is the record that Helm has created, if any.
	created *record
}

var _ driver.Driver = (*helmDriver)(nil)

func (d *helmDriver) Name() string { return "Drover" }

func (d *helmDriver) Get(key string) (*helm.Release, error) {
	if r := d.history.find(key); r != nil && r != d.redo {
		return r.Release, nil
	}
	return nil, driver.ErrReleaseNotFound
}

func (d *helmDriver) List(filter func(*helm.Release) bool) ([]*helm.Release, error) {
	var releases []*helm.Release
	for _, r := range d.history.records {
		release := r.Release
		if r == d.redo {
			release = d.placeholder()
		}
		if release != nil && filter(release) {
			releases = append(releases, release)
		}
	}
	return releases, nil
}

// lastVersion returns the number of the last revision that Helm is shown, if there is one.
func (d *helmDriver) lastVersion() (version int, found bool) {
	shown, _ := d.List(func(*helm.Release) bool { return true })
	if len(shown) == 0 {
		return 0, false
	}
	return shown[len(shown)-1].Version, true
}

// placeholder takes the place of the revision before redo, if that was trimmed. Helm would otherwise count on from an
// older one.
func (d *helmDriver) placeholder() *helm.Release {
	version := d.redo.Version - 1
	if version < 1 || d.history.find(recordKey(d.redo.Name, version)) != nil {
		return nil
	}
	release, info := *d.redo.Release, *d.redo.Info
	release.Version, release.Info, info.Status = version, &info, helm.StatusFailed
	return &release
}

func (d *helmDriver) Query(labels map[string]string) ([]*helm.Release, error) {
	releases, _ := d.List(func(r *helm.Release) bool {
		return labels["status"] == "" || labels["status"] == r.Info.Status.String()
	})
	if len(releases) == 0 {
		return nil, driver.ErrReleaseNotFound
	}
	return releases, nil
}

func (d *helmDriver) Create(key string, release *helm.Release) error {
	if d.revision != nil {
		release.Chart, release.Config = d.revision.chart, d.values
		release.Hooks, release.Info.Notes = d.revision.hooks, d.revision.notes
	}
	r := &record{key: key}
	if d.redo != nil && d.redo.key == key {
		r = d.redo
	}
	before := *r
	r.payload, r.verified = payload{Release: release, Stamp: new(d.stamp)}, true
	r.setOwner(d.owner)
	if err := d.history.save(r); err != nil {
		*r = before
		return err
	}
	d.redo, d.created = nil, r
	return nil
}

func (d *helmDriver) Update(key string, release *helm.Release) error {
	r := d.history.find(key)
	if r == nil {
		return driver.ErrReleaseNotFound
	}
	r.Release = release
	switch status := release.Info.Status; {
	case status == helm.StatusFailed && r == d.created:
		// recordFailure writes this, with the cause.
		return nil
	case status == helm.StatusSuperseded && r.stored != helm.StatusDeployed:
		// Helm supersedes failed and uninstalled revisions too, which would then be taken for ones that ran.
		release.Info.Status = r.stored
		return nil
	case status == r.stored && !status.IsPending() && status != helm.StatusUninstalling:
		return nil
	}
	return d.history.save(r)
}

// Delete deletes nothing. Helm purges a release even when its uninstall has failed, and then nobody retries.
func (d *helmDriver) Delete(key string) (*helm.Release, error) { return d.Get(key) }
