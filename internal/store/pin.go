package store

import (
	"context"
	"time"
)

// PinTTL is how long a pin lasts if it is never removed. A pin keeps a target's record, whatever its
// retention, until its dependants have asked for it.
const PinTTL = time.Hour

// PinMessage returns a message that pins a task for ttl, counted from the message's arrival. A ttl of
// zero removes the pin.
func (s *Store) PinMessage(ref Ref, ttl time.Duration) Message {
	return Message{s.PartitionOf(ref), "p" + formatMillis(ttl) + "\n" + ref.key()}
}

// Unpin removes the pins of targets. It first drains the mailboxes of the partitions in path, in
// order, so that the dependants' questions have been answered or stored as edges. If Unpin fails, the
// pins expire later. A pin that lasts Forever belongs to a schedule, and stays.
func (s *Store) Unpin(ctx context.Context, targets []Ref, path []int) error {
	if len(targets) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, partition := range path {
		if err := s.DrainMailbox(ctx, partition); err != nil {
			return err
		}
	}
	messages := make([]Message, len(targets))
	for i, ref := range targets {
		messages[i] = Message{s.PartitionOf(ref), "u" + ref.key()}
	}
	return s.deliverOwn(ctx, messages)
}
