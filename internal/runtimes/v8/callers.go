package v8

import (
	"maps"
	"slices"
)

// A call is where an inlined function was called. Its place is zero if that is not known.
type call struct {
	caller *function
	at     place
}

// maxForwarder is the length of text up to which a function may do nothing but call another.
const maxForwarder = 300

// maxNamesakes is how many functions may share a name before a call by that name says nothing.
const maxNamesakes = 3

// callers finds a caller for each inlined function among owners. V8 does not
// say, so it goes by the names that each function calls. Of several possible
// callers it takes none, but the nearest function that leads to them all.
func (d *dump) callers(own *function, owners []*function) map[*function]call {
	present := []*function{own}
	for _, fn := range owners {
		if fn != nil && !slices.Contains(present, fn) {
			present = append(present, fn)
		}
	}
	present = d.addForwarders(present)
	from := map[*function][]*function{}
	for _, fn := range present[1:] {
		from[fn] = callersAmong(present, fn)
	}

	// A chain is the functions that are on every way from own to a function.
	chains := map[*function][]*function{own: {own}}
	for changed := true; changed; {
		changed = false
		for _, fn := range present[1:] {
			var common []*function
			for _, caller := range from[fn] {
				if chain := chains[caller]; chain != nil && !slices.Contains(chain, fn) {
					common = commonStart(common, chain)
				}
			}
			if len(from[fn]) == 0 {
				common = chains[own]
			}
			if old := chains[fn]; common != nil && (old == nil || !slices.Equal(old[:len(old)-1], common)) {
				chains[fn], changed = append(slices.Clone(common), fn), true
			}
		}
	}

	calls := map[*function]call{}
	for _, fn := range present[1:] {
		c := call{caller: own}
		if chain := chains[fn]; chain != nil {
			c.caller = chain[len(chain)-2]
		}
		if len(from[fn]) == 1 && from[fn][0] == c.caller {
			c.at = c.caller.placeOfCall(fn)
		}
		calls[fn] = c
	}
	return calls
}

func commonStart(a, b []*function) []*function {
	if a == nil {
		return b
	}
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

func callersAmong(present []*function, fn *function) []*function {
	word := fn.word()
	return slices.DeleteFunc(slices.Clone(present), func(caller *function) bool {
		return caller == fn || len(caller.callsOf()[word]) == 0
	})
}

// addForwarders adds the short functions that may have been inlined without
// leaving an instruction of their own, and that call one that has.
func (d *dump) addForwarders(present []*function) []*function {
	if len(present) == 1 {
		return present
	}
	all := slices.Clone(present)
	for _, fn := range present {
		for _, callee := range d.shortCallees(fn) {
			forwards := func(to *function) bool { return len(callee.callsOf()[to.word()]) > 0 }
			if !slices.Contains(all, callee) && slices.ContainsFunc(present[1:], forwards) {
				all = append(all, callee)
			}
		}
	}
	return all
}

// shortCallees returns the short functions that have run, and have a name that fn calls.
func (d *dump) shortCallees(fn *function) []*function {
	if fn.short != nil {
		return fn.short
	}
	fn.short = []*function{}
	for _, name := range slices.Sorted(maps.Keys(fn.callsOf())) {
		if len(d.byName[name]) > maxNamesakes {
			continue
		}
		for _, symbol := range d.byName[name] {
			if callee := d.function(symbol); callee.body != nil && callee.body.End-callee.body.Start <= maxForwarder {
				fn.short = append(fn.short, callee)
			}
		}
	}
	return fn.short
}

// placeOfCall returns where a function calls another, if that is on one line.
func (fn *function) placeOfCall(callee *function) place {
	offsets := fn.callsOf()[callee.word()]
	var first, last place
	first.line, first.column = fn.script.file.Position(offsets[0])
	last.line, last.column = fn.script.file.Position(offsets[len(offsets)-1])
	if fn.lineOf(first).line != fn.lineOf(last).line {
		return place{}
	}
	return first
}
