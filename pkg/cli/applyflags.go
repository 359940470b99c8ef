package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// applyFlags are the flags of "fleet apply".
type applyFlags struct {
	build        bundledir.Options
	correctDrift fleet.CorrectDrift

	clusterFlags
	output, rawBundle, targetsFile, ociSecret, separator           string
	driven                                                         bool
	passwordFile, caFile, sshKeyFile, knownHostsFile, loginsByPath string
}

func (a *applyFlags) bind(f *pflag.FlagSet) {
	o, d := &a.build, &a.build.Downloads
	f.StringVarP(&a.kubeconfig, "kubeconfig", "k", "", "the kubeconfig file (default: $KUBECONFIG or ~/.kube/config)")
	f.StringVar(&a.context, "context", "", "the kubeconfig's context (default: the current one)")
	f.StringVarP(&o.Namespace, "namespace", "n", "fleet-local", "namespace of the Bundles")
	f.StringVarP(&a.output, "output", "o", "", "write the Bundles to this file, or - for standard output, and not to the cluster")
	f.StringVarP(&o.OptionsFile, "bundle-file", "b", "", "file to read in place of each directory's fleet.yaml")
	f.StringVarP(&a.rawBundle, "file", "f", "",
		"read finished Bundles from this file, or - for standard input, and remove no other")
	f.StringVar(&a.targetsFile, "targets-file", "", "YAML file with targets and targetRestrictions to add")
	f.StringToStringVarP(&o.Labels, "label", "l", nil, "label for the Bundles, as key=value")
	f.StringVar(&o.Commit, "commit", "", "commit to label the Bundles with (default: HEAD of the working directory)")
	f.BoolVarP(&o.Compress, "compress", "c", false, "compress every file")
	f.BoolVar(&a.driven, "driven-scan", false, "make one Bundle of each PATH, written as directory[:options file]")
	f.StringVar(&a.separator, "driven-scan-sep", ":", "what separates the directory from the options file")

	f.StringVarP(&o.ServiceAccount, "service-account", "a", "", "ServiceAccount that limits the deployments")
	f.StringVar(&o.TargetNamespace, "target-namespace", "", "namespace to force onto every object")
	f.BoolVar(&o.Paused, "paused", false, "stage changes without releasing them")
	f.Int64Var(&o.ForceSyncGeneration, "sync-generation", 0, "change this number to force an upgrade")
	f.BoolVar(&o.KeepResources, "keep-resources", false, "leave objects in place when a deployment is removed")
	f.BoolVar(&o.DeleteNamespace, "delete-namespace", false, "delete the release namespace when its Bundle is deleted")
	f.BoolVar(&a.correctDrift.Enabled, "correct-drift", false, "undo changes made outside Drover")
	f.BoolVar(&a.correctDrift.Force, "correct-drift-force", false, "replace a drifted object instead of patching it")
	f.BoolVar(&a.correctDrift.KeepFailHistory, "correct-drift-keep-fail-history", false, "accepted; a correction adds no history")
	f.StringVar(&a.ociSecret, "oci-registry-secret", "",
		"Secret that names an OCI registry for the Bundles' files (default: ocistorage, if it exists)")

	f.StringVar(&d.Login.Username, "username", "", "user for chart downloads")
	f.StringVar(&a.passwordFile, "password-file", "", "file with that user's password")
	f.StringVar(&a.caFile, "cacerts-file", "", "file with PEM certificates to trust for chart downloads")
	f.StringVar(&a.sshKeyFile, "ssh-privatekey-file", "", "file with the SSH key for charts in Git")
	f.StringVar(&a.knownHostsFile, "ssh-known-hosts-file", "", "file with the host keys for charts in Git")
	f.StringVar(&a.loginsByPath, "helm-credentials-by-path-file", "", "YAML file with a login for each directory")
	f.StringVar(&d.URLRegex, "helm-repo-url-regex", "",
		"URLs that may get the login, matched from the start; without it, none does")
	f.BoolVar(&d.Defaults.PlainHTTP, "helm-basic-http", false, "reach OCI registries over plain HTTP")
	f.BoolVar(&d.Defaults.InsecureSkipTLSVerify, "helm-insecure-skip-tls", false, "accept any certificate for chart downloads")
}

func (a *applyFlags) options(name string, paths []string) (bundledir.Options, []bundledir.Warning, error) {
	o := a.build
	o.Name, o.CorrectDrift = name, &a.correctDrift
	switch {
	case a.ociSecret != "" && a.output != "":
		return o, nil, errors.New("--oci-registry-secret pushes, and --output writes nothing: give one of them")
	case name == "" || len(validation.IsValidLabelValue(name)) > 0:
		return o, nil, fmt.Errorf(
			"the NAME %q must be at most 63 letters, digits, dashes, dots and underscores; paths come after it", name)
	case a.rawBundle != "" && len(paths) > 0:
		return o, nil, errors.New("--file takes no PATH; to read another file in place of fleet.yaml, use --bundle-file")
	case a.driven && a.separator == "":
		return o, nil, errors.New("--driven-scan-sep must not be empty")
	case a.driven:
		if len(paths) == 0 {
			paths = []string{"."}
		}
		for _, entry := range paths {
			base, file, _ := strings.Cut(entry, a.separator)
			o.Bundles = append(o.Bundles, fleet.BundlePath{Base: base, Options: file})
		}
	default:
		o.Paths = paths
	}
	if o.Commit == "" {
		o.Commit = headCommit()
	}
	if err := a.readLogins(&o.Downloads); err != nil {
		return o, nil, err
	}
	if a.targetsFile == "" {
		return o, nil, nil
	}

	data, err := os.ReadFile(a.targetsFile)
	if err != nil {
		return o, nil, fmt.Errorf("--targets-file: %w", err)
	}
	var file struct {
		Targets            []fleet.BundleTarget `json:"targets"`
		TargetRestrictions []fleet.Selection    `json:"targetRestrictions"`
	}
	warnings, err := bundledir.Decode(a.targetsFile, data, &file)
	o.Targets, o.TargetRestrictions = file.Targets, file.TargetRestrictions
	return o, warnings, err
}

func (a *applyFlags) readLogins(d *bundledir.Downloads) error {
	var password, byPath []byte
	for _, file := range []struct {
		name string
		into *[]byte
	}{
		{a.passwordFile, &password}, {a.caFile, &d.Defaults.CA}, {a.sshKeyFile, &d.Login.SSHKey},
		{a.knownHostsFile, &d.Defaults.KnownHosts}, {a.loginsByPath, &byPath},
	} {
		if file.name == "" {
			continue
		}
		var err error
		if *file.into, err = os.ReadFile(file.name); err != nil {
			return err
		}
	}
	d.Login.Password = values.Line(password)
	if a.loginsByPath == "" {
		return nil
	}
	var err error
	d.LoginsByPath, err = bundledir.ParseLoginsByPath(a.loginsByPath, byPath)
	return err
}

// headCommit is empty outside a Git checkout.
func headCommit() string {
	checkout, err := git.PlainOpenWithOptions(".", &git.PlainOpenOptions{DetectDotGit: true, EnableDotGitCommonDir: true})
	if err != nil {
		return ""
	}
	head, err := checkout.Head()
	if err != nil {
		return ""
	}
	return head.Hash().String()
}

// readStorage returns the registry that "drover apply" pushes to, or nil. The server holds it to the Policies.
func (a *applyFlags) readStorage(ctx context.Context) (*desired.Storage, error) {
	if a.output != "" {
		return nil, nil
	}
	view, err := a.view(ctx)
	if err != nil {
		// Writing the Bundles reports it, after the faults of the files.
		return nil, nil
	}
	storage, err := desired.ReadStorage(view.Reader(), policy.Rules{}, a.build.Namespace, a.ociSecret)
	if err != nil && !fault.IsPermanent(err) && a.ociSecret == "" {
		// A job that may not read the default Secret is not meant to use it.
		return nil, nil
	}
	return storage, err
}
