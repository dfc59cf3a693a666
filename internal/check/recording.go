package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/inject"
)

func (f Finding) mendedByInject() bool { return strings.Contains(f.Cure, "`perfspewd inject`") }

// checkRecording returns the reports of the files that the recording leads to.
func checkRecording(r *Report, opts Options) ([]*Report, error) {
	result, err := inject.Survey(addrspace.Options{Input: r.Path, Dirs: opts.Dirs, Progress: opts.Progress})
	if err != nil {
		return nil, err
	}
	r.Summary = fmt.Sprintf("%d samples, %d in JIT code", result.Samples, result.JITSamples)

	var others []*Report
	byPath := map[string]*Report{r.Path: r}
	for _, p := range result.Processes {
		paths := p.Dumps
		if len(paths) == 0 && p.Map != "" { // beside a dump, a map names little
			paths = []string{p.Map}
		}
		for _, path := range paths {
			if byPath[path] == nil {
				byPath[path] = File(path, opts)[0]
				if report := byPath[path]; result.Bundled {
					report.Findings = slices.DeleteFunc(report.Findings, Finding.mendedByInject)
				}
				others = append(others, byPath[path])
			}
		}
	}
	for _, p := range result.Problems {
		if p.InFile {
			continue
		}
		f := Finding{Severity: Warning, Kind: p.Kind, Count: 1, Cause: p.Cause, Cure: p.Cure}
		if p.Loses {
			f.Severity = Error
		}
		if p.Offset != 0 {
			f.Offset = &p.Offset
		}
		report := byPath[p.Path]
		if report == nil {
			report, f.Cause = r, p.Path+": "+f.Cause
		} else if report != r {
			// The recording settles what the file alone left open.
			report.Findings = slices.DeleteFunc(report.Findings, func(g Finding) bool { return g.Kind == f.Kind })
		}
		report.Findings = append(report.Findings, f)
	}
	return others, nil
}
