package code

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/perfspewd/perfspewd/internal/text"
)

// A Pass is a function's graph after one pass of its compiler.
type Pass struct {
	Name   string  `json:"name"`
	Blocks []Block `json:"blocks"`
}

// A Block is a basic block of a graph.
type Block struct {
	ID         int    `json:"id"`
	Successors []int  `json:"successors,omitempty"`
	Nodes      []Node `json:"nodes"`
}

// A Node is an instruction of a graph.
type Node struct {
	ID      int    `json:"id"`
	Text    string `json:"text"`
	Samples int64  `json:"samples,omitempty"`
	// Since is the index of the first pass that had it.
	Since int `json:"since"`
}

// storedGraph has the fields of a JIT's JSON that are shown. docs/files.md lists
// them. They are iongraph's, which keeps a graph under "mir" or "lir".
type storedGraph struct {
	MIR, LIR *storedGraph
	Blocks   []struct {
		ID, Number   int
		Successors   []int
		Instructions []struct {
			ID     int
			Opcode string
		}
	}
}

// parseGraph reads the graph at the start of data. What is in another form has no blocks.
func parseGraph(data []byte) (passes []Pass) {
	var stored struct {
		Passes []struct {
			Name  string
			Graph storedGraph
		}
	}
	_ = json.NewDecoder(bytes.NewReader(data)).Decode(&stored) // It fills in what fits.
	type identity struct {
		id      int
		lowered bool // LIR counts its ids anew.
	}
	since := map[identity]int{}
	for i, p := range stored.Passes {
		pass, graph := Pass{Name: text.Line(p.Name), Blocks: []Block{}}, cmp.Or(p.Graph.MIR, &p.Graph)
		lowered := p.Graph.LIR != nil && len(p.Graph.LIR.Blocks) > 0
		if lowered {
			graph = p.Graph.LIR
		}
		for _, b := range graph.Blocks {
			block := Block{ID: max(b.ID, b.Number), Successors: b.Successors, Nodes: []Node{}}
			for _, in := range b.Instructions {
				first, known := since[identity{in.ID, lowered}]
				if !known {
					first, since[identity{in.ID, lowered}] = i, i
				}
				block.Nodes = append(block.Nodes, Node{ID: in.ID, Text: text.Shorten(in.Opcode, maxColumns), Since: first})
			}
			pass.Blocks = append(pass.Blocks, block)
		}
		passes = append(passes, pass)
	}
	return passes
}

// weigh gives each node the samples of its id, in the passes since the last pass's node with that id came.
func weigh(passes []Pass, samples map[int]int64) (texts map[int]string) {
	texts, since := map[int]string{}, map[int]int{}
	for i := len(passes) - 1; i >= 0; i-- {
		for _, b := range passes[i].Blocks {
			for n := range b.Nodes {
				node := &b.Nodes[n]
				if i == len(passes)-1 {
					texts[node.ID], since[node.ID] = node.Text, node.Since
				}
				if first, final := since[node.ID]; final && first == node.Since {
					node.Samples = samples[node.ID]
				}
			}
		}
	}
	return texts
}
