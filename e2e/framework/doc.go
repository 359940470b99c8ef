// Package framework is what the end-to-end tests are written with: workspaces on a shared server, clusters in
// either placement, checks, and ways to wait for them. e2e/README.md shows its use.
package framework
