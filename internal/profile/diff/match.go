package diff

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// The rows that stand for no one function.
const (
	compilerRow = iota
	collectorRow
	runtimeRow // All else that runs with no function of the program or a library on its stack.
)

// function is a function of either side, or of both.
type function struct {
	profile.Identity        // As the new side has it.
	own              bool   // The program's, and not a library's.
	party            string // Its package, or else its file.
}

var (
	// volatile matches what differs between two runs or builds of one function:
	// addresses, the numbers of generated classes and stubs, and compilers' clone suffixes.
	volatile = regexp.MustCompile(`[/.]?0x[0-9a-f]{6,}|\.(?:isra|part|constprop|lto_priv|llvm)\.\d+|` +
		`(\$\$Lambda|\$Proxy|jdk\.proxy|Accessor|stub)[$<]?\d+>?|^((?:julia|japi\d|jfptr|j)_.+)_\d+$`)
	// soVersion matches the end of libc.so.6.
	soVersion = regexp.MustCompile(`(\.so)[.\d]+$`)
	// number matches a counter or a hash in a name.
	number = regexp.MustCompile(`[0-9a-f]{6,}|\d+`)
)

// A name is what a function keeps when its checkout lies elsewhere and its lines move.
type name struct{ function, file string }

// namesakes are each side's functions of one name.
type namesakes [2][]*profile.Function

// blamable reports whether time can be put down to a function. The time of a
// helper, or of code without a name, is its caller's.
func blamable(j *profile.Judge, f *profile.Function) bool {
	return j.Kind(f) == runtimes.Program || j.Kind(f) == runtimes.Library
}

// matchFunctions fills p.functions, and returns its index for each side's function, or -1.
func (p *Pair) matchFunctions(judges [2]*profile.Judge) (ids [2][]int32) {
	for _, label := range []string{compilerRow: "[compiler]", collectorRow: "[collector]", runtimeRow: "[runtime]"} {
		p.functions = append(p.functions, function{Identity: profile.Identity{Name: label}})
	}
	files, groups := fileNames(judges), map[name]namesakes{}
	for side, j := range judges {
		ids[side] = slices.Repeat([]int32{-1}, len(j.Functions))
		for _, f := range j.Functions {
			if blamable(j, f) {
				n := name{volatile.ReplaceAllString(f.Name, "$1$2"), files[f.Origin]}
				group := groups[n]
				group[side] = append(group[side], f)
				groups[n] = group
			}
		}
	}
	joinRenumbered(groups)
	moves := findMoves(groups)
	for _, n := range slices.SortedFunc(maps.Keys(groups), compareNames) {
		for _, same := range splitByLine(groups[n], moves[n.file]) {
			var row function
			for side, functions := range same {
				for _, f := range functions {
					ids[side][f.ID] = int32(len(p.functions))
					row = function{f.Identity, judges[side].Kind(f) == runtimes.Program, cmp.Or(f.Role.Package,
						f.Origin)}
				}
			}
			p.functions = append(p.functions, row)
		}
	}
	return ids
}

func compareNames(a, b name) int {
	return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.function, b.function))
}

// fileNames names each file by as little of its path as tells it from the others of its side.
func fileNames(judges [2]*profile.Judge) map[string]string {
	const mostFolders = 4
	names, ambiguous := map[string]string{}, map[string]bool{}
	tail := func(file string, depth int) string {
		parts := strings.Split(soVersion.ReplaceAllString(file, "$1"), "/")
		return path.Join(parts[max(0, len(parts)-1-depth):]...)
	}
	for _, j := range judges {
		open := map[string]bool{}
		for _, f := range j.Functions {
			open[f.Origin], names[f.Origin] = true, ""
		}
		for depth := 0; depth < mostFolders && len(open) > 0; depth++ {
			uses := map[string]int{}
			for file := range open {
				uses[tail(file, depth)]++
			}
			maps.DeleteFunc(open, func(file string, _ bool) bool { return uses[tail(file, depth)] == 1 })
			for file := range open {
				ambiguous[tail(file, depth)] = true
			}
		}
	}
	for file := range names {
		depth := 0
		for depth < mostFolders && ambiguous[tail(file, depth)] {
			depth++
		}
		names[file] = tail(file, depth)
	}
	return names
}

// joinRenumbered joins names that only one side has with those of the other that differ
// only in their numbers, or only in their file.
func joinRenumbered(groups map[name]namesakes) {
	// The files alone come first, so that f1 and f2 stay apart in a bundle with a hash in its name.
	for _, mask := range []func(name) name{
		func(n name) name { return name{n.function, number.ReplaceAllString(n.file, "#")} },
		func(n name) name {
			return name{number.ReplaceAllString(n.function, "#"), number.ReplaceAllString(n.file, "#")}
		},
		func(n name) name { return name{n.function, "*"} },
	} {
		alike := map[name][]name{}
		for n, group := range groups {
			if len(group[base]) == 0 || len(group[next]) == 0 {
				alike[mask(n)] = append(alike[mask(n)], n)
			}
		}
		for masked, names := range alike {
			var joined namesakes
			for _, n := range slices.SortedFunc(slices.Values(names), compareNames) {
				joined = namesakes{append(joined[base], groups[n][base]...), append(joined[next], groups[n][next]...)}
			}
			if _, taken := groups[masked]; len(joined[base]) > 0 && len(joined[next]) > 0 && !taken {
				for _, n := range names {
					delete(groups, n)
				}
				groups[masked] = joined
			}
		}
	}
}

// A move says how far a line of the new file is from where it was.
type move struct{ line, by int }

// findMoves reads each file's moves, in order, from the functions whose names are unique.
func findMoves(groups map[name]namesakes) map[string][]move {
	moves := map[string][]move{}
	for n, group := range groups {
		if len(group[base]) == 1 && len(group[next]) == 1 && n.function != runtimes.Anonymous {
			line := group[next][0].Line
			moves[n.file] = append(moves[n.file], move{line, line - group[base][0].Line})
		}
	}
	for _, list := range moves {
		slices.SortFunc(list, func(a, b move) int { return cmp.Or(a.line-b.line, a.by-b.by) })
	}
	return moves
}

// splitByLine tells namesakes apart, such as a file's anonymous functions, by where they start.
func splitByLine(group namesakes, moves []move) (rows []namesakes) {
	type position struct{ line, column int }
	var starts [2]map[position][]*profile.Function
	for side, functions := range group {
		starts[side] = map[position][]*profile.Function{}
		for _, f := range functions {
			at := position{f.Line, f.Column}
			starts[side][at] = append(starts[side][at], f)
		}
	}
	left := func(side int) []position {
		return slices.SortedFunc(maps.Keys(starts[side]),
			func(a, b position) int { return cmp.Or(a.line-b.line, a.column-b.column) })
	}
	join := func(was, is position) {
		rows = append(rows, namesakes{starts[base][was], starts[next][is]})
		delete(starts[base], was)
		delete(starts[next], is)
	}
	for _, is := range left(next) {
		// It has moved as far as the named function before it, or the one after.
		i, _ := slices.BinarySearchFunc(moves, is.line, func(m move, line int) int { return m.line - line })
		for _, m := range append(slices.Clip(moves[max(0, i-1):min(i+1, len(moves))]), move{}) {
			if was := (position{is.line - m.by, is.column}); starts[base][was] != nil {
				join(was, is)
				break
			}
		}
	}
	nowhere := position{-1, -1}
	were, are := left(base), left(next)
	for i, is := range are {
		if len(were) == len(are) {
			join(were[i], is)
		} else {
			join(nowhere, is)
		}
	}
	for _, was := range left(base) {
		join(was, nowhere)
	}
	return rows
}
