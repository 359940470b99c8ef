package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/source/keycheck"
)

// Fault is one finding in an object.
type Fault struct {
	// Path is the field, and Line the line within its text, if it holds YAML.
	Path    string
	Line    int
	Message string
	// Unsupported tells a field that Drover ignores from a mistake.
	Unsupported bool
	// Copies marks a mistake in what is copied, restarted or rotated.
	Copies bool
}

// field is a place in a document, with the list that the document's faults go to.
type field struct {
	path   string
	copies bool
	faults *[]Fault
}

// prefix starts the paths of the fields below f.
func (f field) prefix() string { return strings.TrimPrefix(f.path+".", ".") }

func (f field) at(name string) field { return field{f.prefix() + name, f.copies, f.faults} }

func (f field) item(i int) field { return field{fmt.Sprintf("%s[%d]", f.path, i), f.copies, f.faults} }

// aboutCopies marks the faults of f, and of the fields below it.
func (f field) aboutCopies() field { return field{f.path, true, f.faults} }

func (f field) add(fault Fault) {
	fault.Copies = f.copies
	*f.faults = append(*f.faults, fault)
}

// note takes a whole sentence, and fail the rest of one that starts with the path.
func (f field) note(format string, args ...any) {
	f.add(Fault{Path: f.path, Message: fmt.Sprintf(format, args...)})
}

func (f field) fail(format string, args ...any) {
	f.note("%s %s", f.path, fmt.Sprintf(format, args...))
}

func (f field) unsupported(text string) {
	f.add(Fault{Path: f.path, Message: f.path + " " + text, Unsupported: true})
}

// report takes an error that says by itself what it is about, and check one that does not. Both ignore nil.
func (f field) report(err error) {
	if err != nil {
		f.note("%v", err)
	}
}

func (f field) check(err error) {
	if err != nil {
		f.note("%s: %v", f.path, err)
	}
}

// refuse takes the server's own findings, which have their paths.
func (f field) refuse(refusals []target.Refusal) {
	for _, refusal := range refusals {
		f.add(Fault{Path: refusal.Path, Message: refusal.Err.Error()})
	}
}

func oneOf[T ~string](f field, value T, allowed ...T) {
	if value == "" || slices.Contains(allowed, value) {
		return
	}
	var names []string
	for _, name := range allowed {
		names = append(names, string(name))
	}
	if near := keycheck.Closest(string(value), names); near != "" {
		f.fail("cannot be %q; did you mean %q?", value, near)
	} else {
		f.fail("cannot be %q; use one of %s", value, strings.Join(names, ", "))
	}
}
