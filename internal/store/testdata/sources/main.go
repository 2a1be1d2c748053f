// Command sources prints the scripts that its arguments name, as a JSON object. The oracle test
// builds it with the lua package of an earlier commit.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/dueq/dueq/lua"
)

func main() {
	sources := map[string]string{}
	for _, name := range os.Args[1:] {
		sources[name] = lua.Source(name)
	}
	if err := json.NewEncoder(os.Stdout).Encode(sources); err != nil {
		log.Fatal(err)
	}
}
