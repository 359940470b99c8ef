package fault

import (
	"regexp"
	"strconv"
)

// versionMark matches the start of every versioned value that Drover stores: "v1:", "v1-", "drover.v1/" and "drover-v1-".
var versionMark = regexp.MustCompile(`^(?:drover[.-])?v(\d{1,9})[-:/]`)

// FormatError is a stored value that a newer Drover wrote.
type FormatError struct {
	// What names the value and the object that holds it.
	What         string
	Found, Known int
}

func (e *FormatError) Error() string {
	return e.What + " is in format " + strconv.Itoa(e.Found) + ", and this version of Drover reads formats up to " +
		strconv.Itoa(e.Known) + ": a newer Drover wrote it, so upgrade Drover"
}

// CheckFormat returns a permanent error if the format found is newer than the one known.
func CheckFormat(what string, found, known int) error {
	if found <= known {
		return nil
	}
	return permanent{&FormatError{What: what, Found: found, Known: known}}
}

// CheckVersionMark is CheckFormat for a value that starts with a version mark. A value without one passes.
func CheckVersionMark(what, stored string, known int) error {
	match := versionMark.FindStringSubmatch(stored)
	if match == nil {
		return nil
	}
	found, _ := strconv.Atoi(match[1])
	return CheckFormat(what, found, known)
}
