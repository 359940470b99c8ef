package historyset

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// describe adds to a new entry what has changed since the latest, and who wrote the spec.
func (h *History) describe(entry *history.Entry, versions map[string]version, fields json.RawMessage) error {
	latest := h.Latest()
	var changes []history.Change
	if latest != nil {
		changes = append(history.FieldChanges(h.index.Fields, fields), h.bundleChanges(latest, entry, versions)...)
		// A HelmOp's version is among its own fields as a range, and in its Bundle as what that resolved to.
		seen := map[fleet.HistoryChange]bool{}
		changes = slices.DeleteFunc(changes, func(c history.Change) bool {
			defer func() { seen[c.HistoryChange] = true }()
			return seen[c.HistoryChange]
		})
		entry.List(changes)
	}
	// The caches drop the managed fields.
	live, err := h.m.GetOwner(h.set)
	if err != nil {
		return fmt.Errorf("reading who wrote the spec: %w", err)
	}
	if manager := history.Manager(live.GetManagedFields(), changes); manager != nil {
		entry.Manager = status.Clip(manager.Manager, maxText)
		if latest == nil && entry.Commit == "" {
			// The object may be much older than its history.
			entry.Time = *manager.Time
		}
	}
	return nil
}

func (h *History) bundleChanges(latest, entry *history.Entry, versions map[string]version) (changes []history.Change) {
	_, ofGitRepo := h.owner.(*fleet.GitRepo)
	for _, name := range history.KeysOfBoth(latest.Snapshots, entry.Snapshots) {
		was, is := latest.Snapshots[name], entry.Snapshots[name]
		if was == is {
			continue
		}
		var found []history.Change
		// What cannot be read any more cannot be compared.
		if before, err := h.Snapshot(latest, name); err == nil && before != nil && is != "" {
			v := versions[name]
			found = append(history.SpecChanges(&before.Spec, &v.Spec), h.fileChanges(before, v)...)
		}
		if ofGitRepo && len(found) == 0 {
			whole := fleet.HistoryChange{Kind: fleet.ChangeOfBundle, Action: history.ActionOf(was != "", is != "")}
			found = []history.Change{{HistoryChange: whole}}
		}
		for _, c := range found {
			if ofGitRepo {
				c.Bundle, c.Field = name, nil
			}
			changes = append(changes, c)
		}
	}
	return changes
}

func (s Store) fileChanges(before *history.Snapshot, v version) []history.Change {
	if before.Spec.ContentsID != v.Spec.ContentsID {
		// The files are in a registry, which recording does not wait for.
		some := fleet.HistoryChange{Kind: fleet.ChangeOfFile, Action: fleet.ChangeChanged}
		return []history.Change{{HistoryChange: some}}
	}
	resources, err := s.resources(before)
	if err != nil || before.Content == "" {
		return nil
	}
	was, errBefore := bundledir.Open(resources, before.SecretFiles)
	is, errAfter := bundledir.Open(v.files, nil)
	if errBefore != nil || errAfter != nil {
		return nil
	}
	return history.FileChanges(was.Resources(), is.Resources())
}

// chartName leaves out the address, which may hold a login or a signed query.
func chartName(use target.ChartUse) string {
	address, _, _ := strings.Cut(cmp.Or(use.Chart, use.Repo), "?")
	return path.Base(address)
}
