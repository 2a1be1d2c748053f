package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/connect"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/operate"
)

const (
	defaultURL       = "redis://localhost:6379"
	defaultNamespace = "dueq"
	openTimeout      = 5 * time.Second
)

func (c *cli) redisURL() string { return cmp.Or(c.url, c.getenv("DUEQ_URL"), defaultURL) }

func (c *cli) namespaceName() string {
	return cmp.Or(c.namespace, c.getenv("DUEQ_NAMESPACE"), defaultNamespace)
}

// logger returns the logger of the commands that store tasks or keep running. The other commands
// discard the library's log, which would only repeat doctor's warning at every call.
func (c *cli) logger() *slog.Logger { return slog.New(slog.NewTextHandler(c.stderr, nil)) }

func (c *cli) open(ctx context.Context, cfg dueq.Config) (*dueq.Queue, error) {
	cfg.Namespace, cfg.Logger = c.namespaceName(), cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if _, err := dueq.Validate(nil, cfg); err != nil {
		return nil, advise(errors.Unwrap(err), "Check --namespace or DUEQ_NAMESPACE.")
	}
	source := "DUEQ_URL"
	if c.url != "" {
		source = "--url"
	}
	if err := c.dial(); err != nil {
		return nil, advise(err, "%s", when(errors.Is(err, dueq.ErrInvalid), "Check "+source+"."))
	}
	limited, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	q, err := dueq.New(limited, c.client, cfg)
	if err == nil && c.opened != nil {
		c.opened(q)
	}
	switch deadline, _ := limited.Deadline(); {
	case err == nil || ctx.Err() != nil || errors.Is(err, errs.ErrMoving):
		return q, err
	case errors.Is(err, dueq.ErrNotFound):
		return nil, advise(exit(exitNotFound, "namespace %q: %w", cfg.Namespace, dueq.ErrNotFound),
			"Nothing has created it on %s yet. Start the application or run 'dueq enqueue' first, or try 'dueq demo'. "+
				"If it should be there, check --namespace, and the host and database number in %s.", connect.Describe(c.redisURL()), source)
	case !time.Now().Before(deadline):
		err = exit(exitFailure, "Redis did not answer within %v: %s", openTimeout, operate.Message(err))
	}
	if c.url == "" && c.getenv("DUEQ_URL") == "" {
		return nil, advise(err, "Say where Redis is with --url or DUEQ_URL, or try 'dueq demo'.")
	}
	return nil, advise(err, "%s", strings.TrimSpace("Check "+source+". "+c.tls.advice(c.redisURL())))
}

func (c *cli) dial() error {
	if c.client != nil {
		return nil
	}
	certificates, err := c.readCertificates(c.tls)
	if err != nil {
		return err
	}
	if c.client, err = connect.DialWith(c.redisURL(), certificates); err != nil {
		return errs.Wrap("open", errs.Invalid("URL", "%w", err))
	}
	return nil
}

func (c *cli) closeClient() {
	if c.client != nil {
		_ = c.client.Close()
	}
}

// openOrCreate opens the namespace, or creates it if it does not exist and check returns nil. It
// prints a note when it creates the namespace, since the name may be mistyped.
func (c *cli) openOrCreate(ctx context.Context, check func() error) (*dueq.Queue, error) {
	q, err := c.open(ctx, dueq.Config{MustExist: true, Logger: c.logger()})
	if !errors.Is(err, dueq.ErrNotFound) {
		return q, err
	}
	if err := check(); err != nil {
		return nil, err
	}
	if q, err = c.open(ctx, dueq.Config{Logger: c.logger()}); err == nil {
		c.note("Created the namespace %q.", q.Namespace())
	}
	return q, err
}

// withQueue calls fn with the namespace, which must exist.
func (c *cli) withQueue(ctx context.Context, fn func(*dueq.Queue) error) error {
	q, err := c.open(ctx, dueq.Config{MustExist: true})
	if err != nil {
		return err
	}
	defer q.Close()
	return fn(q)
}

// onQueue is withQueue as a command's RunE.
func (c *cli) onQueue(fn func(ctx context.Context, q *dueq.Queue, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return c.withQueue(cmd.Context(), func(q *dueq.Queue) error {
			if err := fn(cmd.Context(), q, args); err != nil {
				return err
			}
			// Without this, a source's tasks would seem to wait for a worker. The command has succeeded even if this fails.
			if notice, _ := operate.MoveNotice(cmd.Context(), q); notice != "" {
				c.note("Note that %s.", notice)
			}
			return nil
		})
	}
}

// onSurvey is onQueue for a command that takes a Survey, and so reports a move among the troubles.
func (c *cli) onSurvey(fn func(context.Context, *dueq.Queue) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		return c.withQueue(cmd.Context(), func(q *dueq.Queue) error { return fn(cmd.Context(), q) })
	}
}
