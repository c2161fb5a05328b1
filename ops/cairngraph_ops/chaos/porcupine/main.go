// Reads the calls on each register as JSON, and writes a finding for each register that
// Porcupine does not find linearizable.
package main

import (
	"encoding/json"
	"log"
	"os"
	"time"

	"github.com/anishathalye/porcupine"
)

type call struct {
	Kind     string `json:"kind"`
	Value    int64  `json:"value"`
	Expected int64  `json:"expected"`
	Start    int64  `json:"start_ns"`
	End      int64  `json:"end_ns"`
}

type finding struct {
	TimedOut bool `json:"timed_out"`
	Stuck    int  `json:"stuck"`
}

var register = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		c := input.(call)
		switch c.Kind {
		case "read":
			return state == c.Value, state
		case "swap":
			return state == c.Expected, c.Value
		default:
			return true, c.Value
		}
	},
}

// stuck returns the first call to end that the longest valid order leaves out.
func stuck(calls []call, info porcupine.LinearizationInfo) int {
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	placed := map[int]bool{}
	for _, i := range longest {
		placed[i] = true
	}
	first := -1
	for i, c := range calls {
		if !placed[i] && (first < 0 || c.End < calls[first].End) {
			first = i
		}
	}
	return first
}

func main() {
	var registers map[string][]call
	if err := json.NewDecoder(os.Stdin).Decode(&registers); err != nil {
		log.Fatal(err)
	}
	findings := map[string]finding{}
	for key, calls := range registers {
		operations := make([]porcupine.Operation, len(calls))
		for i, c := range calls {
			operations[i] = porcupine.Operation{Input: c, Call: c.Start, Return: c.End}
		}
		switch result, info := porcupine.CheckOperationsVerbose(register, operations, time.Minute); result {
		case porcupine.Illegal:
			findings[key] = finding{Stuck: stuck(calls, info)}
		case porcupine.Unknown:
			findings[key] = finding{TimedOut: true}
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(findings); err != nil {
		log.Fatal(err)
	}
}
