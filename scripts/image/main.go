// Command image builds Drover's container image from static binaries, with no container engine.
// scripts/package and the Dockerfile both run it, so that they give the same image.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	flags := flag.NewFlagSet("image [flags] ARCH=BINARY...", flag.ContinueOnError)
	var (
		version = flags.String("version", "dev", "the image's tag and version label")
		license = flags.String("license", "LICENSE", "the licence file")
		archive = flags.String("archive", "", "write an OCI archive to this file")
		push    = flags.String("push", "", "push to this repository, with Docker's logins")
		rootfs  = flags.String("rootfs", "", "write the files of the one binary's image to this folder")
	)
	if err := flags.Parse(args); err != nil {
		return err
	}
	platforms, err := readPlatforms(flags.Args(), *license)
	if err != nil {
		return err
	}
	if *rootfs != "" {
		if len(platforms) != 1 {
			return errors.New("--rootfs takes one binary")
		}
		return writeFiles(*rootfs, platforms[0].files)
	}
	if *archive == "" && *push == "" {
		return errors.New("give --archive, --push or --rootfs")
	}
	index, err := indexOf(platforms, *version)
	if err != nil {
		return err
	}
	if *archive != "" {
		if err := writeArchive(*archive, index, *version); err != nil {
			return fmt.Errorf("writing %s: %w", *archive, err)
		}
	}
	if *push == "" {
		return nil
	}
	tag, err := name.NewTag(*push + ":" + *version)
	if err != nil {
		return fmt.Errorf("--push takes a repository without a tag, such as registry.example.com/drover: %w", err)
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w", tag, err)
	}
	return nil
}

// A platform is a Linux architecture, and the files of its image.
type platform struct {
	arch  string
	files []file
}

func readPlatforms(args []string, licenseFile string) ([]platform, error) {
	if len(args) == 0 {
		return nil, errors.New("give a binary, as in amd64=bin/drover")
	}
	license, err := os.ReadFile(licenseFile)
	if err != nil {
		return nil, err
	}
	var platforms []platform
	for _, arg := range args {
		arch, path, found := strings.Cut(arg, "=")
		if !found {
			return nil, fmt.Errorf("%q is not ARCH=BINARY", arg)
		}
		binary, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		platforms = append(platforms, platform{arch, filesOf(binary, license)})
	}
	return platforms, nil
}
