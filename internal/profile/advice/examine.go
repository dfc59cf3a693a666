package advice

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/perfspewd/perfspewd/feedback"
)

// A block is hot or cold by its percentage of the method's hottest block.
const (
	hotFrom   = 50
	coldBelow = 1
)

// examiner applies the rules to one process.
type examiner struct {
	*feedback.Profile
	owners []*Owner // by Method.Index
	types  map[feedback.Type][]string
	text   []byte // scratch
}

func (e *examiner) examine() {
	e.types = map[feedback.Type][]string{}
	for _, c := range e.Candidates() {
		e.add(c.Host, Finding{
			Kind: Inline, File: c.Method.File, Line: c.Site.Line, Offset: c.Site.Offset, Count: c.Count,
			Likelihood: 100, Targets: []Share{{c.Target.Name, 100}},
			Text: fmt.Sprintf("always calls %s (%d instructions): %d%% of all calls", c.Target.Name, c.Target.Instructions, c.Share),
		})
	}
	for _, m := range e.Methods {
		e.classes(m)
		e.targets(m)
		e.operands(m)
		e.blocks(m)
		slices.SortFunc(e.owners[m.Index].findings, func(a, b *Finding) int {
			if a.Kind != b.Kind {
				return slices.Index(Kinds, a.Kind) - slices.Index(Kinds, b.Kind)
			}
			return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Offset, b.Offset))
		})
	}
}

func (e *examiner) add(m *feedback.Method, f Finding) {
	f.Owner = e.owners[m.Index]
	f.activity += f.Count
	f.findings = append(f.findings, &f)
}

func at(kind Kind, m *feedback.Method, position feedback.Position, count uint64) Finding {
	return Finding{Kind: kind, File: m.File, Line: position.Line, Offset: position.Offset, Count: count}
}

func (e *examiner) classes(m *feedback.Method) {
	var buffer [feedback.ClassSlots]feedback.Share
	for i := range m.ClassSites {
		site := &m.ClassSites[i]
		shares := site.Shares(buffer[:0])
		if len(shares) == 0 {
			continue
		}
		f := at(Polymorphic, m, site.Position, site.Count)
		f.Likelihood, f.Classes = shares[0].Likelihood, make([]Share, len(shares))
		for j, share := range shares {
			name, ok := e.ClassName(share.Class)
			if !ok {
				name = fmt.Sprintf("class %#x", uint64(share.Class))
			}
			f.Classes[j] = Share{name, share.Likelihood}
		}
		f.Targets = e.countedTargets(m, m.CallSiteAt(site.Offset))

		// Eight samples often miss a rare class; counted targets do not.
		if len(f.Classes) > 1 || len(f.Targets) > 1 {
			e.text = appendList(e.text[:0], "sees ", f.Classes)
			if len(f.Targets) > 1 {
				e.text = appendList(e.text, "; calls ", f.Targets)
			}
			f.Text = string(e.text)
			e.add(m, f)
		}
		if site.Kind.GuardPays(f.Likelihood) {
			e.text = appendList(e.text[:0], "a guarded direct call pays for ", f.Classes[:1])
			f.Kind, f.Classes, f.Targets, f.Text = Guard, f.Classes[:1], nil, string(e.text)
			e.add(m, f)
		}
	}
}

// targets finds the polymorphic calls that have no class profile.
func (e *examiner) targets(m *feedback.Method) {
	for i := range m.CallSites {
		site := &m.CallSites[i]
		if classes := m.ClassSiteAt(site.Offset); classes != nil && classes.Likely().Classes > 0 {
			continue
		}
		if targets := e.countedTargets(m, site); len(targets) > 1 {
			counts := site.Counts()
			f := at(Polymorphic, m, site.Position, counts.Total())
			f.Likelihood, f.Targets, f.Text = targets[0].Likelihood, targets, string(appendList(e.text[:0], "calls ", targets))
			e.add(m, f)
		}
	}
}

func (e *examiner) countedTargets(m *feedback.Method, site *feedback.CallSite) []Share {
	if site == nil || site.Version != m.Version {
		return nil
	}
	counts := site.Counts()
	total := counts.Total()
	slices.SortStableFunc(counts.Targets[:], func(a, b feedback.TargetCount) int { return cmp.Compare(b.Count, a.Count) })
	var buffer [feedback.CallTargets + 1]Share
	shares := buffer[:0]
	for _, slot := range counts.Targets {
		if slot.Count == 0 {
			break
		}
		share := Share{Likelihood: feedback.Percent(slot.Count, total)}
		if target := e.Method(slot.Target); target != nil {
			share.Name = target.Name
		} else {
			share.Name = fmt.Sprintf("method %#x", uint64(slot.Target))
		}
		shares = append(shares, share)
	}
	if counts.Other > 0 {
		shares = append(shares, Share{"others", feedback.Percent(counts.Other, total)})
	}
	return append([]Share(nil), shares...)
}

func appendList(text []byte, prefix string, shares []Share) []byte {
	text = append(text, prefix...)
	for i, share := range shares {
		if i > 0 {
			text = append(text, ", "...)
		}
		text = append(append(text, share.Name...), ' ')
		text = append(strconv.AppendInt(text, int64(share.Likelihood), 10), '%')
	}
	return text
}

func (e *examiner) operands(m *feedback.Method) {
	for rest := m.Operands; len(rest) > 0; {
		operands := m.OperandsAt(rest[0].Offset)
		rest = rest[len(operands):]
		if !slices.ContainsFunc(operands, func(o feedback.Operand) bool { return len(e.typeNames(o.Type)) > 1 }) {
			continue
		}
		f := at(MixedOperands, m, operands[0].Position, 0)
		parts := make([]string, len(operands))
		for i, operand := range operands {
			f.Operands = append(f.Operands, e.typeNames(operand.Type))
			parts[i] = cmp.Or(strings.Join(f.Operands[i], " | "), "unseen")
		}
		f.Text = "operands are (" + strings.Join(parts, ", ") + ")"
		e.add(m, f)
	}
}

func (e *examiner) typeNames(t feedback.Type) []string {
	names, ok := e.types[t]
	if !ok {
		names = append([]string{}, e.TypeNames(t)...)
		e.types[t] = names
	}
	return names
}

func (e *examiner) blocks(m *feedback.Method) {
	if len(m.Blocks) == 0 {
		return
	}
	byCount := func(a, b feedback.Block) int { return cmp.Compare(a.Count, b.Count) }
	hottest := slices.MaxFunc(m.Blocks, byCount).Count
	// If all blocks run about equally often, or none ran, none stands out.
	if hottest == 0 || feedback.Percent(slices.MinFunc(m.Blocks, byCount).Count, hottest) >= hotFrom {
		return
	}
	for _, block := range m.Blocks {
		f := at(ColdBlock, m, block.Position, block.Count)
		switch share := feedback.Percent(block.Count, hottest); {
		case block.Count == 0:
			f.Text = "not reached while profiled"
		case share < coldBelow:
			f.Text = fmt.Sprintf("count %d, under %d%% of the hottest block", block.Count, coldBelow)
		case share >= hotFrom:
			f.Kind, f.Text = HotBlock, fmt.Sprintf("count %d, %d%% of the hottest block", block.Count, share)
		default:
			continue
		}
		e.add(m, f)
	}
}
