// Package version says which build of Drover this is.
package version

import "runtime/debug"

// stamped is set by the linker.
var stamped string

// String returns the version that the build was stamped with, or else what Go knows of it.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
