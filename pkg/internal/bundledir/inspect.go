package bundledir

// FleetFile is the content of a fleet.yaml, for checking one apart from its directory.
type FleetFile = fleetFile

// Validate returns the error that a build would give for the file.
func (f *fleetFile) Validate() error { return f.validate() }
