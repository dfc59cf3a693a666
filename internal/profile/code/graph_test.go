package code

import "testing"

const lowered = `{"passes": [
	{"name": "Build", "graph": {"mir": {"blocks": [{"number": 1, "instructions": [{"id": 1, "opcode": "Add"}]}]}, "lir": {"blocks": []}}},
	{"name": "Lower", "graph": {"mir": {"blocks": []}, "lir": {"blocks": [{"number": 1, "instructions": [{"id": 1, "opcode": "AddI"}]}]}}},
	{"name": "Odd", "graph": [1]},
	{"name": "Allocate", "graph": {"lir": {"blocks": [{"id": 1, "instructions": [{"id": 1, "opcode": "AddI rax"}]}]}}}]}
{"the next": "function"}`

func TestLIRCountsItsIDsAnew(t *testing.T) {
	passes := parseGraph([]byte(lowered))
	texts := weigh(passes, map[int]int64{1: 5})
	mir, lir := passes[0].Blocks[0].Nodes[0], passes[1].Blocks[0].Nodes[0]
	if mir.Samples != 0 || lir.Samples != 5 || passes[3].Blocks[0].Nodes[0].Since != 1 || texts[1] != "AddI rax" {
		t.Errorf("the passes are %+v, and the texts %v", passes, texts)
	}
}

func FuzzGraph(f *testing.F) {
	f.Add([]byte(lowered))
	f.Fuzz(func(t *testing.T, data []byte) {
		passes := parseGraph(data)
		weigh(passes, map[int]int64{1: 1})
		for i, p := range passes {
			for _, b := range p.Blocks {
				for _, n := range b.Nodes {
					if n.Since > i {
						t.Fatalf("pass %d has %+v", i, n)
					}
				}
			}
		}
	})
}
