// Command serve publishes the examples on this machine, so that the README and the guides need no
// other host: the chart "web" in a chart repository at /charts, and a Git repository at /shop.git.
//
// Run it from the root of Drover's repository. Both are read-only, and ask for no login.
package main

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	example = "examples/git/repository"
	// workTree is the Git repository that is served. A commit there is published at once.
	workTree = "bin/shop"
	index    = `apiVersion: v1
entries:
  web:
    - {apiVersion: v2, name: web, version: 1.0.0, urls: [web-1.0.0.tgz]}
`
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8879", "the address to serve on")
	flag.Parse()
	git, err := gitHandler()
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/shop.git/", git)
	http.HandleFunc("GET /charts/index.yaml", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, index)
	})
	http.HandleFunc("GET /charts/web-1.0.0.tgz", func(w http.ResponseWriter, _ *http.Request) {
		if err := writeChart(w); err != nil {
			log.Print(err)
		}
	})
	log.Printf("serving http://%[1]s/charts, and %[2]s as http://%[1]s/shop.git", *listen, workTree)
	log.Fatal(http.ListenAndServe(*listen, nil))
}

// gitHandler commits the example to a new repository, unless an earlier run has, and serves that.
func gitHandler() (http.Handler, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	gitDir, err := filepath.Abs(filepath.Join(workTree, ".git"))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(gitDir); err != nil {
		if err := createRepository(); err != nil {
			return nil, fmt.Errorf("creating %s: %w", workTree, err)
		}
	}
	return &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Root: "/shop.git",
		Env: []string{"GIT_PROJECT_ROOT=" + gitDir, "GIT_HTTP_EXPORT_ALL=1"},
	}, nil
}

func createRepository() error {
	if err := os.CopyFS(workTree, os.DirFS(example)); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"init", "--initial-branch=master"},
		{"config", "user.name", "Example"},
		{"config", "user.email", "example@example.com"},
		{"config", "commit.gpgSign", "false"},
		{"add", "."},
		{"commit", "--message=Add the shop"},
	} {
		if output, err := exec.Command("git", append([]string{"-C", workTree}, args...)...).CombinedOutput(); err != nil {
			return fmt.Errorf("git %s: %w: %s", args[0], err, output)
		}
	}
	return nil
}

// writeChart packs the example's chart. Helm wants the files below one directory, whatever its name.
func writeChart(w io.Writer) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, name := range []string{"chart/Chart.yaml", "chart/values.yaml", "chart/templates/deployment.yaml"} {
		data, err := os.ReadFile(filepath.Join(example, "web", name))
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))}); err != nil {
			return err
		}
		if _, err := archive.Write(data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}
