//go:build unix

package faults

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// A journal is one process's part of the history. It has no buffer, so SIGKILL
// loses nothing that was written.
type journal struct{ encoder *gob.Encoder }

func createJournal(dir, name string) (journal, error) {
	file, err := os.Create(filepath.Join(dir, name+".gob"))
	return journal{gob.NewEncoder(file)}, err
}

// write appends to the journal. It ends the process on an error, since an incomplete history proves nothing.
func (j journal) write(h history) {
	if err := j.encoder.Encode(&h); err != nil {
		exit(err)
	}
}

func readJournals(dir string, into *history) error {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		err = errors.Join(err, readJournal(filepath.Join(dir, file.Name()), into))
	}
	return err
}

func readJournal(path string, into *history) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for decoder := gob.NewDecoder(bufio.NewReader(file)); ; {
		var h history
		switch err := decoder.Decode(&h); {
		// SIGKILL may cut the last entry short, and then the process never acted on it.
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil
		case err != nil:
			return err
		}
		into.append(&h)
	}
}
