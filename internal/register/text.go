package register

import "cmp"

// TextSettings are the settings that every stored form of a task keeps as text.
type TextSettings struct{ Backoff, Mode, Policy string }

// TextSettings returns the text of a valid task's settings.
func (t *Task) TextSettings() TextSettings {
	backoff, _ := t.Backoff.MarshalText()
	execution, _ := t.Policy.MarshalText()
	return TextSettings{Backoff: string(backoff), Mode: t.Mode.String(), Policy: string(execution)}
}

// SetTextSettings is the reverse of TextSettings. It sets each setting that is readable,
// and returns the first error.
func (t *Task) SetTextSettings(text TextSettings) error {
	return cmp.Or(
		t.Backoff.UnmarshalText([]byte(text.Backoff)),
		t.Mode.UnmarshalText([]byte(text.Mode)),
		t.Policy.UnmarshalText([]byte(text.Policy)),
	)
}
