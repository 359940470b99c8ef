// Package release keeps Helm releases as they are declared. It is the only caller of Helm's actions, and knows
// neither of Drover's APIs.
//
// Start in ensure.go. It reads a release's records, lets state.go name the release's state and choose one action,
// and runs that action from its action_*.go file. Helm orders the hooks and numbers the revisions. Every request
// goes through this package's own types, which share the inputs and clients in operation.go:
//
//	recordStore, history     read and write Helm's records, which Drover stamps and signs
//	index                    watches the records, caches a summary of each release, and locks it
//	helmClient, helmDriver   are the cluster and the storage as Helm's actions see them
//	inventory                lists the objects that the release may have made
//	ownership                says which existing objects the release may have
//	writer, pruner           create, patch, recreate and delete objects
//	hookRunner               creates, awaits and deletes hooks
//	crdInstaller             applies a chart's crds directories
//
// render.go turns a chart into a manifest, in a child process. verify.go checks a record that has no valid signature
// against the chart.
package release
