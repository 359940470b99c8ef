package framework

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"regexp"
	"strings"

	"github.com/drover-io/drover/e2e/sandbox"
)

// A Page is a running "drover ui", which ends with the test.
type Page struct {
	*sandbox.Page
	w      *Workspace
	client *http.Client
}

// Page starts "drover ui" with a kubeconfig and further arguments.
func (w *Workspace) Page(kubeconfig []byte, args ...string) *Page {
	w.T.Helper()
	started, err := Sandbox(w.T).StartPage(w.T.Context(), Binary(w.T), kubeconfig, args...)
	NoError(w.T, err)
	w.T.Cleanup(started.Kill)
	jar, err := cookiejar.New(nil)
	NoError(w.T, err)
	p := &Page{Page: started, w: w, client: &http.Client{Jar: jar}}
	_, _, err = p.Fetch(strings.TrimPrefix(p.Address, p.URL))
	NoError(w.T, err)
	return p
}

// Fetch returns the HTML at a path, without a browser.
func (p *Page) Fetch(path string) (body string, status int, err error) {
	response, err := p.client.Get(p.URL + p.w.Expand(path))
	if err != nil {
		return "", 0, err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	return string(data), response.StatusCode, err
}

var linkPattern = regexp.MustCompile(`<a [^>]*href="(/[^"]*)"`)

// Crawl follows every link, and returns each page by its path once that has nothing left to work out.
func (p *Page) Crawl() map[string]string {
	p.w.T.Helper()
	pages := map[string]string{}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		if _, seen := pages[path]; seen {
			continue
		}
		p.w.Eventually(func() error {
			body, status, err := p.Fetch(path)
			if pages[path] = body; err != nil {
				return err
			}
			return Expect(status < 500 && !strings.Contains(body, "aria-busy"), "%s gives %d:\n%s", path, status, body)
		})
		for _, link := range linkPattern.FindAllStringSubmatch(pages[path], -1) {
			queue = append(queue, html.UnescapeString(link[1]))
		}
	}
	return pages
}

// A Window is a browser that shows a Page.
type Window struct {
	*sandbox.Browser
	page *Page
	w    *Workspace
	ctx  context.Context
}

// Window opens the address that the Page has printed. The test fails if a script does, or the
// page breaks its content security policy. Without Chromium it fails too, unless DROVER_SKIP_BROWSER is set.
func (p *Page) Window() *Window {
	t := p.w.T
	t.Helper()
	if os.Getenv("DROVER_SKIP_BROWSER") != "" {
		t.Skip("DROVER_SKIP_BROWSER is set")
	}
	browser, err := Sandbox(t).StartBrowser(t.Context())
	NoError(t, err)
	t.Cleanup(func() {
		defer browser.Close()
		entries, err := browser.ConsoleErrors(context.Background())
		NoError(t, err)
		for _, entry := range entries {
			lacksFile := strings.Contains(entry.Message, "/static/") && strings.Contains(entry.Message, "of 404")
			if entry.Source != "network" || lacksFile {
				t.Errorf("the browser's console has: %s", entry.Message)
			}
		}
	})
	window := &Window{Browser: browser, page: p, w: p.w, ctx: t.Context()}
	NoError(t, browser.SetScreen(t.Context(), sandbox.Screen{Width: 1100, Height: 900, Scale: 1}))
	NoError(t, browser.Open(t.Context(), p.Address))
	return window
}

// Go loads a path.
func (b *Window) Go(path string) {
	b.w.T.Helper()
	NoError(b.w.T, b.Open(b.ctx, b.page.URL+b.w.Expand(path)))
}

// Follow clicks the link or the enabled button with a text, once there is one. One in the content comes first.
func (b *Window) Follow(text string) {
	b.w.T.Helper()
	control := fmt.Sprintf("//*[self::a or self::button][not(@disabled)][normalize-space()=%q]", b.w.Expand(text))
	b.w.Eventually(func() error {
		if err := b.Click(b.ctx, "//main"+control+" | //header[not(//main"+control+")]"+control); err != nil {
			return fmt.Errorf("%w; the page shows: %s", err, b.text())
		}
		return nil
	})
}

// text is what a reader sees, with every run of spaces as one.
func (b *Window) text() (text string) {
	if err := b.Evaluate(b.ctx, "document.body.innerText", &text); err != nil {
		return err.Error()
	}
	return strings.Join(strings.Fields(text), " ")
}

// Shows checks that the window has all the texts. It does not load the page again.
func (b *Window) Shows(texts ...string) Check {
	return func() error {
		text := b.text()
		return Expect(b.w.Mentions(text, texts), "the page lacks some of %q: %s", texts, text)
	}
}

// Lacks checks that the window does not have a text.
func (b *Window) Lacks(unwanted string) Check {
	return func() error {
		text := b.text()
		return Expect(!strings.Contains(text, b.w.Expand(unwanted)), "the page has %q: %s", unwanted, text)
	}
}

// Finds checks what a JavaScript expression gives, as text.
func (b *Window) Finds(expression, want string) Check {
	return func() error {
		var got string
		if err := b.Evaluate(b.ctx, "String("+expression+")", &got); err != nil {
			return err
		}
		return Expect(got == b.w.Expand(want), "%s is %q, want %q", expression, got, want)
	}
}
