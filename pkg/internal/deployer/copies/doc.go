// Package copies keeps the Secrets and ConfigMaps that deployments list in downstreamResources on one cluster.
//
// A copy is declared by an entry of a BundleDeployment's downstreamResources. The server puts the source's content
// beside the deployment, in the cluster namespace. That is the staged copy, and all that this package sees of the source.
//
// A copy is claimed by each deployment that needs it (claims.go). A claim covers what the deployment lists, and also
// what its running release was deployed with, so a failed upgrade loses nothing. Claims are held in memory.
// They are written to status.copies, from which Manager.Load rebuilds them after a restart.
//
// A copy is written by a sync of its namespace (sync.go). The claims there make up one apply set, in which each claimed
// copy has the content of its staged copy (declare.go). A sync runs before each of a deployment's upgrades, and whenever
// a staged or a delivered copy changes. An object that is in a copy's way is left alone unless takeover.go allows more.
//
// A copy is pruned by the first sync that finds it without a claim. A deployment gives up claims once an upgrade has
// succeeded without them (Holder.Narrow), and when it is removed (Holder.Leave). The claims of a deployment that vanished
// end only when the deployer has confirmed that it was removed (Manager.Abandon). A copy that a deployment with
// keepResources has held is never pruned.
//
// A Watch is shared by all who use a connection, a Manager serves one Cluster, and a Holder acts for one deployment.
package copies
