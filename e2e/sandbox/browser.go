package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"
)

// FindBrowser returns the paths of Chromium and of its ChromeDriver.
func FindBrowser() (chromium, driver string, err error) {
	if chromium, err = exec.LookPath(cmp.Or(os.Getenv("DROVER_CHROMIUM"), "chromium")); err == nil {
		driver, err = exec.LookPath(cmp.Or(os.Getenv("DROVER_CHROMEDRIVER"), "chromedriver"))
	}
	if err != nil {
		return "", "", fmt.Errorf("%w; install Chromium and ChromeDriver (on Debian, the packages chromium and "+
			"chromium-driver), or name them in DROVER_CHROMIUM and DROVER_CHROMEDRIVER", err)
	}
	return chromium, driver, nil
}

// A Browser is one window of a headless Chromium, driven through the WebDriver protocol.
type Browser struct {
	driver *Process
	// session is the URL below which its commands are.
	session string
}

// StartBrowser starts a Browser that reaches nothing but the loopback address.
func (s *Sandbox) StartBrowser(ctx context.Context) (*Browser, error) {
	chromium, driver, err := FindBrowser()
	if err != nil {
		return nil, err
	}
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	home, err := os.MkdirTemp(s.Dir, "b")
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(addr)
	b := &Browser{driver: s.Command("chromedriver", driver, "--port="+port), session: "http://" + addr + "/session"}
	b.driver.Env = []string{"HOME=" + home}
	if err := b.driver.Start(); err != nil {
		return nil, err
	}
	ready := func(ctx context.Context) error { return probe(ctx, "http://"+addr+"/status") }
	if err := b.driver.Await(ctx, ready); err != nil {
		return nil, err
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--hide-scrollbars", "--user-data-dir=" + home,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	var session struct{ SessionID string }
	err = b.call(ctx, "", fields{"capabilities": fields{"alwaysMatch": fields{
		"goog:chromeOptions": fields{"binary": chromium, "args": args},
		"goog:loggingPrefs":  fields{"browser": "SEVERE"},
	}}}, &session)
	if err != nil {
		b.driver.Kill()
		return nil, err
	}
	b.session += "/" + session.SessionID
	return b, nil
}

// fields are the parameters of a command.
type fields map[string]any

func (b *Browser) call(ctx context.Context, command string, parameters fields, result any) error {
	body, err := json.Marshal(parameters)
	if err != nil {
		return err
	}
	return b.send(ctx, http.MethodPost, command, bytes.NewReader(body), result)
}

func (b *Browser) send(ctx context.Context, method, command string, body io.Reader, result any) error {
	request, err := http.NewRequestWithContext(ctx, method, b.session+command, body)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	var failure struct{ Message string }
	if response.StatusCode != http.StatusOK {
		result = &failure
	}
	if err := json.NewDecoder(response.Body).Decode(&struct{ Value any }{result}); err != nil {
		return fmt.Errorf("the browser's answer to %s: %w", command, err)
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the browser refused %s: %s", cmp.Or(command, "to start"), failure.Message)
	}
	return nil
}

// Close ends the browser.
func (b *Browser) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	// What does not end now ends with the sandbox.
	_ = b.send(ctx, http.MethodDelete, "", nil, nil)
	b.driver.Kill()
}

// Open loads a page.
func (b *Browser) Open(ctx context.Context, url string) error {
	return b.call(ctx, "/url", fields{"url": url}, nil)
}

// Evaluate decodes the value of a JavaScript expression into result, which may be nil.
func (b *Browser) Evaluate(ctx context.Context, expression string, result any) error {
	return b.call(ctx, "/execute/sync", fields{"script": "return " + expression, "args": []string{}}, result)
}

func (b *Browser) onElement(ctx context.Context, xpath, command string, parameters fields) error {
	var element struct {
		ID string `json:"element-6066-11e4-a52e-4f735466cecf"`
	}
	if err := b.call(ctx, "/element", fields{"using": "xpath", "value": xpath}, &element); err != nil {
		return err
	}
	return b.call(ctx, "/element/"+element.ID+command, parameters, nil)
}

// Click clicks the first element that an XPath picks.
func (b *Browser) Click(ctx context.Context, xpath string) error {
	return b.onElement(ctx, xpath, "/click", fields{})
}

// EnterKey is that key, for Type.
const EnterKey = "\ue007"

// Type sends keys to the first element that an XPath picks.
func (b *Browser) Type(ctx context.Context, xpath, keys string) error {
	return b.onElement(ctx, xpath, "/value", fields{"text": keys})
}

// A Screen is what a page is shown on.
type Screen struct {
	Width, Height int
	// Scale is the number of pixels to a CSS pixel.
	Scale float64
	Dark  bool
}

// SetScreen shows pages on another screen from now on.
func (b *Browser) SetScreen(ctx context.Context, screen Screen) error {
	scheme := "light"
	if screen.Dark {
		scheme = "dark"
	}
	err := b.call(ctx, "/goog/cdp/execute", fields{"cmd": "Emulation.setDeviceMetricsOverride", "params": fields{
		"width": screen.Width, "height": screen.Height, "deviceScaleFactor": screen.Scale, "mobile": false,
	}}, nil)
	if err != nil {
		return err
	}
	return b.call(ctx, "/goog/cdp/execute", fields{"cmd": "Emulation.setEmulatedMedia", "params": fields{
		"features": []fields{{"name": "prefers-color-scheme", "value": scheme}},
	}}, nil)
}

// Screenshot returns what the screen shows, as a PNG.
func (b *Browser) Screenshot(ctx context.Context) (png []byte, err error) {
	err = b.send(ctx, http.MethodGet, "/screenshot", nil, &png)
	return png, err
}

// A ConsoleError is a script's failure, a breach of a security policy, or a request that failed.
type ConsoleError struct {
	// Source is "network" for a request.
	Source, Message string
}

// ConsoleErrors returns those since the last call.
func (b *Browser) ConsoleErrors(ctx context.Context) (entries []ConsoleError, err error) {
	err = b.call(ctx, "/se/log", fields{"type": "browser"}, &entries)
	return entries, err
}
