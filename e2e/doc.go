// Package e2e tests the built binary from the outside, against real API servers.
// README.md explains how to write a test.
package e2e
