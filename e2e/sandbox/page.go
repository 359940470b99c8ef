package sandbox

import (
	"context"
	"fmt"
	"os"
	"strings"
)

// A Page is a running "drover ui".
type Page struct {
	*Process
	// Address is what it has printed, with the token. URL is that without a path.
	Address, URL string
}

// StartPage starts `binary ui args... --kubeconfig=F`, and waits for its address.
func (s *Sandbox) StartPage(ctx context.Context, binary string, kubeconfig []byte, args ...string) (*Page, error) {
	file, err := s.WriteFile("ui.kubeconfig", kubeconfig)
	if err != nil {
		return nil, err
	}
	home := s.file("ui-home")
	if err := os.Mkdir(home, 0o700); err != nil {
		return nil, err
	}
	p := &Page{Process: s.Command("ui", binary, append([]string{"ui", "--kubeconfig=" + file}, args...)...)}
	p.Env = []string{"HOME=" + home, "TMPDIR=" + home}
	if err := p.Start(); err != nil {
		return nil, err
	}
	return p, p.Await(ctx, func(context.Context) error {
		line, _, whole := strings.Cut(p.Log(), "\n")
		url, _, hasToken := strings.Cut(line, "/?token=")
		if p.Address, p.URL = line, url; !whole || !hasToken {
			return fmt.Errorf("its first line is %q", line)
		}
		return nil
	})
}
