package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/perfspewd/perfspewd/internal/profile/code"
)

func newAnnotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "annotate DIR FUNCTION",
		Short: "Show a function's source, IR and machine code, with its samples",
		Long: `Show the machine code of a function's hottest compilation, under the source and
IR that it came from, with the share of samples on each. FUNCTION is as the
summary prints it. DIR is a bundle or a perf.data.`,
		Example: `  perfspewd annotate profile org.h2.value.Value.compareTo
  perfspewd annotate profile sum -c 1,2    two compilations, side by side`,
		Args: cobra.ExactArgs(2),
	}
	numbers := cmd.Flags().IntSliceP("compilation", "c", nil, "show the compilations with these `NUMBERS`")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run, err := openCode(args[0])
		if err != nil {
			return err
		}
		defer run.Close()
		f, err := chooseFunction(run, args[0], args[1], notifier(cmd.ErrOrStderr()))
		if err != nil {
			return err
		}
		listings, err := listCompilations(run, f, *numbers)
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		if *asJSON {
			return printJSON(out, listings)
		}
		if err := f.WriteText(out); err != nil {
			return err
		}
		fmt.Fprintln(out)
		return code.WriteListings(out, listings)
	}
	return cmd
}

func chooseFunction(run *code.Run, dir, name string, notify func(string)) (*code.Function, error) {
	if run.Lister == nil {
		return nil, fmt.Errorf("%s has dumps and no samples; name a bundle or a perf.data", dir)
	}
	found := run.Find(name)
	if found == nil || found[0].Samples == 0 {
		if hosts := run.Hosts(name); hosts != nil {
			notify(fmt.Sprintf("%s was sampled only where it is inlined; this is %s", name, hosts[0].Name))
			return hosts[0], nil
		}
	}
	if found == nil {
		return nil, noSuchFunction(dir, name)
	}
	if len(found) > 1 {
		notify(fmt.Sprintf("%d functions have that name, and this is the hottest; another is %q",
			len(found), found[1].Name+" "+found[1].Place()))
	}
	return found[0], nil
}

func listCompilations(run *code.Run, f *code.Function, numbers []int) (listings []*code.Listing, _ error) {
	if numbers == nil {
		hottest := slices.MaxFunc(f.Compilations, func(a, b *code.Compilation) int { return cmp.Compare(a.Samples, b.Samples) })
		numbers = []int{hottest.Number}
	}
	for _, n := range numbers {
		if n < 1 || n > len(f.Compilations) {
			return nil, usageError{fmt.Errorf("%s has compilations 1 to %d", f.Name, len(f.Compilations))}
		}
		hits, err := f.Compilations[n-1].Hits()
		if err != nil {
			return nil, err
		}
		listing, err := run.List(hits)
		if err != nil {
			return nil, err
		}
		listings = append(listings, listing)
	}
	return listings, nil
}
