package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
)

var (
	relayScript   = guarded("relay")
	deliverScript = guarded("deliver")
)

// Message is an entry for a partition's outbox, in the format of lua/lib/outbox.lua.
type Message struct {
	to   int
	text string
}

// A hop is the way from one partition's outbox to another partition. That from a
// partition to itself also carries its jobs onward.
type hop struct {
	from, to int
	// suffix is that of the messages' address: see lua/lib/outbox.lua.
	suffix string
}

// A relayer is who delivers the messages that a script has left in the outbox.
// Whoever fails to leaves them to the compensation loop.
type relayer int

const (
	// beforeReturn lets the caller see the effects of a short exchange of
	// messages, such as a dependant's release. A longer one goes on in the background.
	beforeReturn relayer = iota
	inBackground
	byCaller
)

// hopsBeforeReturn is enough for a question and its answer between a few partitions.
const hopsBeforeReturn = 32

// follow takes the hops off the front of a guarded script's answer, and sees to them.
func (s *Store) follow(ctx context.Context, c call, r *reply) {
	addresses, answer, _ := strings.Cut(newReply(r.values[0]).text(), ";")
	r.values[0] = answer
	for address := range strings.SplitSeq(strings.Trim(addresses, ","), ",") {
		partition := strings.TrimSuffix(address, fencedSuffix)
		if to, err := strconv.Atoi(partition); err == nil && to >= 0 && to < len(s.partitions) {
			r.hops = append(r.hops, hop{c.partition, to, address[len(partition):]})
		}
	}
	switch c.relay {
	case beforeReturn:
		s.relayBriefly(ctx, r.hops)
	case inBackground:
		s.relay(r.hops...)
	}
}

// relayBriefly sees a short exchange of messages through, and leaves the rest to the background.
func (s *Store) relayBriefly(ctx context.Context, hops []hop) {
	if len(hops) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, PollInterval)
	defer cancel()
	for n := 0; n < hopsBeforeReturn && len(hops) > 0 && ctx.Err() == nil; n++ {
		next, err := s.step(ctx, hops[0])
		if err != nil {
			s.relay(hops[0])
		}
		hops = addHops(hops[1:], next)
	}
	s.relay(hops...)
}

func addHops(hops, more []hop) []hop {
	for _, h := range more {
		if !slices.Contains(hops, h) {
			hops = append(hops, h)
		}
	}
	return hops
}

// step delivers one batch of a hop's messages, and returns the hops that have
// work left because of it. Any number of processes may do so at once.
func (s *Store) step(ctx context.Context, h hop) ([]hop, error) {
	hops, err := s.tryStep(ctx, h)
	if errors.Is(err, errInterrupted) {
		var more []hop
		more, err = s.tryStep(ctx, h)
		hops = addHops(hops, more)
	}
	return hops, err
}

// tryStep sends nothing that it has read through an outage. If Redis came back with older
// data, the destination would skip messages that it has not applied, or the source drop them.
func (s *Store) tryStep(ctx context.Context, h hop) ([]hop, error) {
	fetch := func(applied string) (*reply, error) {
		args := []any{strconv.Itoa(h.to) + h.suffix, applied, len(s.partitions)}
		// A message must not take effect while a failover could still undo its cause.
		first := applied == "0"
		return s.send(ctx, call{
			script: relayScript, partition: h.from, args: args, reserved: true, durable: first, fragile: !first, relay: byCaller,
		})
	}
	outbox, err := fetch("0")
	if err != nil {
		return nil, err
	}
	_, last, messages := outbox.text(), outbox.text(), outbox.list().values
	if len(messages) == 0 {
		return outbox.hops, nil
	}
	hops := slices.DeleteFunc(outbox.hops, func(other hop) bool { return other == h })
	args := append([]any{strconv.Itoa(h.from) + h.suffix}, messages...)
	delivered, err := s.send(ctx, call{
		script: deliverScript, partition: h.to, args: args, reserved: true, durable: true, fragile: true, relay: byCaller,
	})
	if err != nil {
		return hops, err
	}
	hops = addHops(hops, delivered.hops)
	if outbox, err = fetch(last); err != nil {
		return hops, err
	}
	if _, _, rest := outbox.text(), outbox.text(), outbox.list(); rest.more() {
		hops = addHops(hops, []hop{h})
	}
	return addHops(hops, outbox.hops), nil
}

// relays are the hops that a goroutine is working on, and whether it must look
// again. Each hop has its own, so that a partition which is down delays no other.
type relays struct {
	failed func(from, to int, err error)

	mu    sync.Mutex
	again map[hop]bool
}

func (s *Store) relay(hops ...hop) {
	r := &s.relays
	for _, h := range hops {
		if !r.ask(h) {
			continue
		}
		go func() {
			for r.take(h) {
				next, err := s.step(s.life, h)
				if err != nil && s.life.Err() == nil {
					r.failed(h.from, h.to, err)
				}
				s.relay(next...)
			}
		}()
	}
}

// ask notes that a hop has work, and says whether it lacks a goroutine.
func (r *relays) ask(h hop) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, busy := r.again[h]
	r.again[h] = true
	return !busy
}

func (r *relays) take(h hop) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.again[h] {
		delete(r.again, h)
		return false
	}
	r.again[h] = false
	return true
}

// DrainMailbox relays a partition's outbox, and whatever that leads to, until nothing is left.
func (s *Store) DrainMailbox(ctx context.Context, partition int) error {
	var (
		failed []hop
		errs   []error
	)
	for hops := []hop{{from: partition, to: partition}}; len(hops) > 0; {
		h := hops[0]
		if hops = hops[1:]; slices.Contains(failed, h) {
			continue
		}
		next, err := s.step(ctx, h)
		if err != nil {
			failed, errs = append(failed, h), append(errs, err)
		}
		hops = addHops(hops, next)
	}
	return errors.Join(errs...)
}

// tell delivers messages of the caller's own, which are harmless if repeated.
func (s *Store) tell(ctx context.Context, messages []Message) error {
	texts := map[int][]any{}
	for i, m := range messages {
		texts[m.to] = append(texts[m.to], strconv.Itoa(i+1)+" "+m.text)
	}
	for partition, all := range texts {
		for batch := range slices.Chunk(all, batchTasks) {
			c := call{script: deliverScript, partition: partition, args: append([]any{""}, batch...), reserved: true}
			if _, err := s.send(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}
