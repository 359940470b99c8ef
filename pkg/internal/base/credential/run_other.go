//go:build !unix

package credential

import "os/exec"

func endWithChildren(*exec.Cmd) {}
