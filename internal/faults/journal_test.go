//go:build unix

package faults

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
)

// A journal is one process's part of the history. It has no buffer, so SIGKILL
// loses nothing that was written.
type journal struct{ file *os.File }

func createJournal(dir, name string) (journal, error) {
	file, err := os.OpenFile(filepath.Join(dir, name+".jsonl"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return journal{file}, err
}

// write ends the process if it fails, since a history with holes proves nothing.
func (j journal) write(h history) {
	if err := json.NewEncoder(j.file).Encode(h); err != nil {
		exit(err)
	}
}

func readJournals(dir string, into *history) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return err
		}
		// SIGKILL may cut the last line short, and then the process never acted on it.
		for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
			var h history
			if err := json.Unmarshal(line, &h); err != nil {
				return err
			}
			into.append(&h)
		}
	}
	return nil
}
