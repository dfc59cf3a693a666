package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/text"
)

func newLookupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "lookup PID ADDRESS",
		Short:   "Show the function and line at an address of a producer, running or not",
		Example: "  perfspewd lookup 4242 0x7f3a5c001040",
		Args:    cobra.ExactArgs(2),
	}
	control := controlFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	dir := cmd.Flags().String("dir", "", "look for an exited process's files in `DIR` "+outputDirDefault)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pid, err := strconv.Atoi(args[0])
		if err != nil {
			return usageError{fmt.Errorf("%q is not a pid", args[0])}
		}
		var addr text.Address
		if err := addr.UnmarshalText([]byte(args[1])); err != nil {
			return usageError{err}
		}
		location, err := control.Lookup(pid, addr)
		if err != nil {
			status, _ := control.Status() // With no daemon, the files are all there is.
			if slices.ContainsFunc(status.Producers, func(p daemon.ProducerStatus) bool { return p.PID == pid && p.Running }) {
				return err
			}
			stored, failure := daemon.LookupStored(outputDir(cmp.Or(*dir, status.Dir)), pid, addr)
			if stored == nil || failure != nil {
				return cmp.Or(failure, err)
			}
			location = *stored
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), location)
		}
		printLocation(cmd.OutOrStdout(), addr, location)
		return nil
	}
	return cmd
}

func printLocation(w io.Writer, addr text.Address, l daemon.Location) {
	fmt.Fprintf(w, "%s+%s\n", l.Name, addr-l.Start)
	for _, p := range l.Stack {
		fmt.Fprintf(w, "  %s:%d", p.File, p.Line)
		if p.Column != 0 {
			fmt.Fprintf(w, ":%d", p.Column)
		}
		if p.Function != "" {
			fmt.Fprintf(w, " in %s, inlined at", p.Function)
		}
		fmt.Fprintln(w)
	}
}
