// Package validate has the rules for names and times that every part of the API shares.
package validate

import (
	"cmp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dueq/dueq/internal/errs"
)

const (
	// MaxNameBytes limits a type, an executor, a namespace and a schedule's name.
	MaxNameBytes = 128
	// MaxKeyBytes limits an ID, a shard key, a lock's name, and the key of a mode or a policy.
	MaxKeyBytes = 512
)

// Text checks that a field is UTF-8 without control characters, and at most limit bytes long.
func Text(field, text string, limit int) error {
	switch {
	case len(text) > limit:
		return errs.TooLarge(field, limit)
	case !utf8.ValidString(text):
		return errs.Invalid(field, "%q is not UTF-8", text)
	case strings.ContainsFunc(text, unicode.IsControl):
		return errs.Invalid(field, "%q has a control character", text)
	}
	return nil
}

// Name checks a name, which may be empty.
func Name(field, name string) error { return Text(field, name, MaxNameBytes) }

// Key checks a key, which may be empty.
func Key(field, key string) error { return Text(field, key, MaxKeyBytes) }

// RequiredName checks a name that must not be empty.
func RequiredName(field, name string) error { return cmp.Or(notEmpty(field, name), Name(field, name)) }

// RequiredKey checks a key that must not be empty.
func RequiredKey(field, key string) error { return cmp.Or(notEmpty(field, key), Key(field, key)) }

func notEmpty(field, text string) error {
	if text == "" {
		return errs.Invalid(field, "it is empty")
	}
	return nil
}

// Ref checks a Ref that must name a task.
func Ref(ref errs.Ref) error { return cmp.Or(NewRef(ref), notEmpty("ID", ref.ID)) }

// NewRef checks the Ref of a task to register, whose ID may be empty.
func NewRef(ref errs.Ref) error {
	return cmp.Or(RequiredName("Type", ref.Type), Key("ID", ref.ID), Key("ShardKey", ref.ShardKey))
}

// Time checks a time, which may be zero.
func Time(field string, t time.Time) error {
	if !t.IsZero() && (t.Year() < 1 || t.Year() > 9999) {
		return errs.Invalid(field, "the year %d is not between 1 and 9999", t.Year())
	}
	return nil
}
