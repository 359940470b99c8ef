package console

import (
	"os"
	"strings"
	"testing"
)

func TestColourNeedsATerminalAndNoNoColor(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = terminal.Close() }()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	if !New(terminal).colour || New(&strings.Builder{}).colour {
		t.Error("colour does not follow the terminal")
	}
	t.Setenv("NO_COLOR", "1")
	if New(terminal).colour {
		t.Error("NO_COLOR is ignored")
	}
}
