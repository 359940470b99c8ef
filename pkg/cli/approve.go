package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/overview"
)

const approveTimeout = 30 * time.Second

type approveFlags struct {
	readFlags
	wave string
}

func approveCommand() *cobra.Command {
	var f approveFlags
	cmd := &cobra.Command{
		Use:   "approve (rotation/NAME | NAME)",
		Short: "Let the next wave of a Rotation start",
		Long: `Approves the next wave that has "approval: true", for the content that the source has now and
for no later one. A wave whose turn has not come starts once those before it are done.

It copies status.nextApproval.token into the Rotation's annotation drover.io/approve, so it needs
the rights to get and patch that Rotation. The server records the approval as an Event.`,
		Example: `  drover approve -n fleet-default rotation/db
  drover approve -n fleet-default db --wave prod    # fails if another wave is next`,
		ValidArgsFunction: f.completeKind("Rotation"),
		RunE:              f.run,
	}
	f.clusterFlags.add(cmd)
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "the namespace (default: the context's)")
	cmd.Flags().StringVar(&f.wave, "wave", "", "the wave that is meant (default: the next one that needs approval)")
	_ = cmd.RegisterFlagCompletionFunc("namespace", f.completeKind("Namespace"))
	return cmd
}

func (f *approveFlags) run(cmd *cobra.Command, args []string) error {
	name, err := rotationName(args)
	if err != nil {
		return err
	}
	client, err := f.connect()
	if err != nil {
		return err
	}
	found, err := live.NewView(cmd.Context(), client).Find(f.defaultNamespace(), "rotation/"+name)
	if err != nil {
		return err
	}
	rotation := found[0].(*drover.Rotation)
	ref := live.RefOf(rotation)
	source, err := client.Metadata(cmd.Context(), live.SourceOf(rotation))
	if apierrors.IsForbidden(err) {
		// The token is bound to the content in the status, so newer content would not be approved by it.
		warn(cmd, "Note", fmt.Sprintf("you may not get %s, so this is for the content that the server last saw",
			live.SourceOf(rotation)))
		source, err = &metav1.PartialObjectMetadata{}, nil
		source.UID, source.ResourceVersion = rotation.Status.SourceUID, rotation.Status.SourceResourceVersion
	}
	if err != nil {
		return err
	}
	if behind := overview.Behind(rotation, source); behind != "" {
		return fmt.Errorf("nothing was approved, since the status of %s is out of date: %s", ref, behind)
	}
	approval, err := nextApproval(rotation.Status, f.wave)
	if err != nil {
		return fmt.Errorf("nothing was approved: %s %w", ref, err)
	}
	if err := annotate(cmd.Context(), client, rotation, approval.Token); err != nil {
		return fmt.Errorf("approving %s: %w", ref, err)
	}
	text := fmt.Sprintf("%s: wave %s is approved for the present content", ref, approval.Wave)
	if rotation.Status.Phase != drover.AwaitingApproval {
		text += ", and starts once the waves before it are done"
	}
	console.New(cmd.OutOrStdout()).Line(console.Green, "%s.", text)
	return nil
}

func rotationName(args []string) (string, error) {
	argument, err := objectName(args)
	word, name, qualified := strings.Cut(argument, "/")
	if !qualified {
		word, name = "rotation", argument
	}
	if kind, _ := live.KindNamed(word); kind.Kind != "Rotation" || name == "" {
		return "", cmp.Or(err, errors.New("give a Rotation, as in rotation/db: nothing else awaits approval"))
	}
	return name, nil
}

// nextApproval returns what is to be approved. Its error continues a sentence about the Rotation.
func nextApproval(status drover.RotationStatus, wave string) (*drover.Approval, error) {
	next := status.NextApproval
	underWay := slices.IndexFunc(status.Waves, func(w drover.WaveStatus) bool {
		return w.Approved && w.Phase != drover.Complete
	})
	switch {
	case status.Phase == drover.Halted || status.Phase == drover.RolledBack:
		return nil, fmt.Errorf("is %s; mend the source, or start again by setting the annotation %s to a new value",
			status.Phase, drover.AnnotationRetry)
	case next == nil:
		return nil, fmt.Errorf("is %s, and no wave awaits approval", cmp.Or(status.Phase, "not accepted"))
	case wave != "" && wave != next.Wave:
		return nil, fmt.Errorf("needs approval for wave %s next, and --wave says %s", next.Wave, wave)
	case wave == "" && underWay >= 0 && status.Phase != drover.AwaitingApproval:
		// Otherwise a command that is run twice would approve two waves.
		return nil, fmt.Errorf("has wave %s approved already; to approve wave %s before that is done, add --wave %[2]s",
			status.Waves[underWay].Name, next.Wave)
	}
	return next, nil
}

func annotate(ctx context.Context, client *live.Client, rotation *drover.Rotation, token string) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}
	patch.Metadata.Annotations = map[string]string{drover.AnnotationApprove: token}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	writer, err := metadata.NewForConfig(client.Config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, approveTimeout)
	defer cancel()
	_, err = writer.Resource(drover.GroupVersion.WithResource("rotations")).Namespace(rotation.Namespace).
		Patch(ctx, rotation.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: "drover-approve"})
	return err
}
