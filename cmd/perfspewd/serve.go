package main

import (
	"cmp"
	"errors"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/daemon/slabsaver"
	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/wire"
)

func newServeCommand() *cobra.Command {
	options := daemon.Options{Mode: wire.ModeSrc, Limits: spewer.DefaultLimits, Extensions: []daemon.Extension{slabsaver.New()}}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Write jitdump files and perf maps for the JITs that connect",
		Long: `Write jitdump files and perf maps for the JITs that connect.

Run as root, it serves every user and gives each their own files. On SIGTERM,
SIGINT or SIGHUP it writes all that has been published, and exits.`,
		Example: `  perfspewd serve &
  perf record -k mono -g --user-callchains ./my-jit
  perf inject --jit -i perf.data -o perf.jit.data
  perf report -i perf.jit.data`,
		Args: cobra.ExactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Limits.Bytes <= 0 || options.MaxConnections <= 0 {
				return usageError{errors.New("--user-bytes and --user-connections must be above 0")}
			}
			return serve(cmd, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Socket, "socket", "", "listen at `PATH` (default $PERFSPEW_SOCKET, then perfspewd.sock in /tmp/perfspewd-UID, or in /var/lib/perfspewd for root)")
	flags.StringVar(&options.Dir, "dir", "", "write dumps under `DIR` "+outputDirDefault)
	flags.Var(&options.Mode, "mode", "what producers record: "+strings.Join(wire.ModeNames, ", "))
	addOnlyFlag(cmd, &options.Only)
	flags.Var((*sizeFlag)(&options.Limits.Bytes), "user-bytes", "the most that one user's files may take")
	flags.IntVar(&options.MaxConnections, "user-connections", daemon.DefaultMaxConnections, "let one user have up to `N` connections")
	return cmd
}

func serve(cmd *cobra.Command, options daemon.Options) (err error) {
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	signal.Ignore(syscall.SIGPIPE) // a closed log must not end the daemon
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // it keeps its memory for months, and is busy only in bursts
	}

	options.Socket = cmp.Or(options.Socket, os.Getenv("PERFSPEW_SOCKET"), wire.DefaultSocket(os.Geteuid()))
	options.Dir, options.Log = outputDir(options.Dir), newLogger(zap.InfoLevel)
	if options.Listener, err = activatedListener(); err != nil {
		return err
	}
	d, err := daemon.Start(options)
	if err != nil {
		return err
	}
	options.Log.Info("serving", zap.String("socket", d.Socket()), zap.String("dir", d.Dir()), zap.Stringer("mode", options.Mode))
	_, _ = systemd.SdNotify(false, systemd.SdNotifyReady) // only under systemd

	<-ctx.Done()
	_, _ = systemd.SdNotify(false, systemd.SdNotifyStopping)
	d.Close()
	totals := d.Status().Totals
	options.Log.Info("stopped", zap.Int("producers", totals.Producers), zap.Uint64("functions", totals.Functions), zap.Uint64("lost", totals.Lost))
	return nil
}

// activatedListener returns the socket that systemd has passed, if any.
func activatedListener() (*net.UnixListener, error) {
	listeners, err := activation.Listeners()
	if err != nil || len(listeners) == 0 {
		return nil, err
	}
	listener, ok := listeners[0].(*net.UnixListener)
	if !ok || len(listeners) > 1 {
		return nil, errors.New("socket activation must pass one Unix stream socket")
	}
	return listener, nil
}
