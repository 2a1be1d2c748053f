package store

import (
	"strconv"
	"strings"
	"time"
)

// State is a task's state as its record has it.
type State byte

// The states.
const (
	Waiting  State = 'W'
	Running  State = 'R'
	Complete State = 'C'
	Failed   State = 'F'
	Canceled State = 'X'
	Ignored  State = 'I'
)

// Ended says whether a task in this state is over.
func (s State) Ended() bool { return s == Complete || s == Failed || s == Canceled || s == Ignored }

// Special retentions.
const (
	Forever = time.Duration(1<<63 - 1)
	Discard = time.Duration(-1)
)

// Settings are those of a task's settings that scripts act on.
type Settings struct {
	Type      string
	Priority  int
	Retention time.Duration // 0 is the default
	Generated bool          // its ID was generated
}

// encode writes only what is not default, since every task stores it.
func (s Settings) encode() string {
	text := s.Type
	add := func(letter string, value int64) { text += sep + letter + strconv.FormatInt(value, 10) }
	if s.Priority != 0 {
		add("p", int64(s.Priority))
	}
	switch s.Retention {
	case 0:
	case Forever:
		add("r", -1)
	case Discard:
		add("r", 0)
	default:
		add("r", millis(s.Retention))
	}
	if s.Generated {
		text += sep + "g"
	}
	return text
}

func parseSettings(text string) (s Settings) {
	s.Type, text, _ = strings.Cut(text, sep)
	for option := range strings.SplitSeq(text, sep) {
		if option == "" {
			continue
		}
		number, _ := strconv.ParseInt(option[1:], 10, 64)
		switch option[0] {
		case 'p':
			s.Priority = int(number)
		case 'g':
			s.Generated = true
		case 'r':
			s.Retention = time.Duration(number) * time.Millisecond
			if number < 0 {
				s.Retention = Forever
			} else if number == 0 {
				s.Retention = Discard
			}
		}
	}
	return s
}

// Record is a task's mutable state, in the format of lua/lib/record.lua. Tasks
// may share one, so it is never changed.
type Record struct {
	Settings
	State      State
	Attempts   int
	Due        time.Time
	At         time.Time // when it ended, if it has
	Started    time.Time // its latest attempt; zero before the first
	Generation int64     // counts the times that it has become a different piece of work
	Cause      string
	Token      string

	text string
}

// parseRecord trusts its input: scripts return only records that they could read.
func parseRecord(text string) *Record {
	rest, settings, _ := strings.Cut(text, "\n")
	field := func() (value string) {
		value, rest, _ = strings.Cut(rest, "|")
		return value
	}
	number := func() int64 {
		n, _ := strconv.ParseInt(field(), 10, 64)
		return n
	}
	r := &Record{Settings: parseSettings(settings), text: text}
	if state := field(); state != "" {
		r.State = State(state[0])
	}
	r.Attempts = int(number())
	due := number()
	r.Due, r.At = time.UnixMilli(due), time.UnixMilli(due+number())
	if started := number(); started != 0 {
		r.Started = time.UnixMilli(started)
	}
	_ = field() // since
	r.Generation, r.Cause = number(), field()
	_ = field() // marks
	r.Token = field()
	return r
}
