//go:build unix

package credential

import (
	"os/exec"
	"syscall"
)

// endWithChildren has a timeout end what a script has started too.
func endWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
