package main

import (
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/text"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "List the daemon's producers, with their counts and files",
		Example: `  perfspewd status
  perfspewd status --json | jq .totals.lost
  perfspewd status --prometheus >perfspewd.new && mv perfspewd.new perfspewd.prom`,
		Args: cobra.ExactArgs(0),
	}
	control := controlFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	asMetrics := cmd.Flags().Bool("prometheus", false, "print metrics in Prometheus' text format")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asJSON && *asMetrics {
			return usageError{errors.New("give either --json or --prometheus")}
		}
		status, err := control.Status()
		if err != nil {
			return err
		}
		if *asMetrics {
			room, err := control.Room()
			if err != nil {
				return err
			}
			return printMetrics(cmd.OutOrStdout(), status, room)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), status)
		}
		return printStatus(cmd.OutOrStdout(), status)
	}
	return cmd
}

func printStatus(w io.Writer, s daemon.Status) error {
	fmt.Fprintf(w, "Daemon %d, mode %s, on %s, writing to %s\n", s.PID, s.Mode, text.Line(s.Socket), text.Line(s.Dir))
	if len(s.Producers) == 0 {
		_, err := fmt.Fprintln(w, "No producer has connected yet.")
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nPID\tCOMMAND\tARCH\tSTATE\tFUNCTIONS\tBYTES\tLOST\tFILES")
	for _, p := range s.Producers {
		state := "exited"
		if p.Running {
			state = "running"
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%d\t%d\t%d\t%s\n", p.PID, p.Command, p.Architecture, state, p.Functions, p.Bytes, p.Lost, text.Line(p.Files[0]))
		for _, file := range p.Files[1:] {
			fmt.Fprintf(table, "\t\t\t\t\t\t\t%s\n", text.Line(file))
		}
	}
	if t := s.Totals; t.Producers > 1 {
		fmt.Fprintf(table, "all\t%d producers\t\t\t%d\t%d\t%d\t\n", t.Producers, t.Functions, t.Bytes, t.Lost)
	}
	err := table.Flush()
	for _, p := range s.Producers {
		if p.Error != "" {
			fmt.Fprintf(w, "Last error of %d: %s\n", p.PID, text.Line(p.Error))
		}
	}
	return err
}
