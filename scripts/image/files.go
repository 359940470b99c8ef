package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// A file is one entry of the image's file system. All belong to root.
type file struct {
	path string
	mode fs.FileMode
	data []byte
}

// filesOf lists all that the image holds, each folder before its content. Helm, Git and
// kustomize are libraries of the binary, so it needs little beside it.
func filesOf(binary, license []byte) []file {
	folder := func(path string) file { return file{path: path, mode: fs.ModeDir | 0o755} }
	return []file{
		folder("etc"),
		{"etc/group", 0o644, []byte("root:x:0:\nnonroot:x:65532:\n")},
		{"etc/passwd", 0o644, []byte("root:x:0:0::/:/sbin/nologin\nnonroot:x:65532:65532::/tmp:/sbin/nologin\n")},
		folder("etc/ssl"), folder("etc/ssl/certs"),
		{"etc/ssl/certs/ca-certificates.crt", 0o644, rootCertificates()},
		{path: "tmp", mode: fs.ModeDir | fs.ModeSticky | 0o777},
		folder("usr"), folder("usr/bin"),
		{"usr/bin/drover", 0o755, binary},
		folder("usr/share"), folder("usr/share/doc"), folder("usr/share/doc/drover"),
		{"usr/share/doc/drover/LICENSE", 0o644, license},
	}
}

// rootCertificates returns Mozilla's roots at the version that go.mod pins, and not those of the machine
// that builds. A root that is trusted only for older certificates is left out, since PEM cannot say that.
func rootCertificates() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

// tarOf records no time, so that equal binaries give equal digests.
func tarOf(files []file) ([]byte, error) {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, f := range files {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: f.path, Mode: int64(f.mode.Perm()), Size: int64(len(f.data))}
		if f.mode.IsDir() {
			header.Typeflag, header.Name = tar.TypeDir, f.path+"/"
		}
		if f.mode&fs.ModeSticky != 0 {
			header.Mode |= 0o1000
		}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return packed.Bytes(), err
}

func writeFiles(root string, files []file) error {
	for _, f := range files {
		path := filepath.Join(root, f.path)
		var err error
		if f.mode.IsDir() {
			err = os.MkdirAll(path, 0o755)
		} else {
			err = os.WriteFile(path, f.data, 0o600)
		}
		if err != nil {
			return err
		}
		// The umask must not count.
		if err := os.Chmod(path, f.mode); err != nil {
			return err
		}
	}
	return nil
}
