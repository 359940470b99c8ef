// Package bundledir turns directories into Bundles, as fleet.yaml describes
// them, and a Bundle's files into the chart that is deployed.
package bundledir
