package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/embedded"
	"github.com/dueq/dueq/internal/demo"
)

type demoJSON struct {
	siteJSON
	RedisURL string `json:"redis_url"`
}

func (c *cli) demoCommand() *cobra.Command {
	var flags siteFlags
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Try dueq on a sample workload, with no Redis to set up",
		Long: `Run an embedded Redis, the tasks of a make-believe coffee shop, and their dashboard, until a
signal. It keeps nothing, and never uses $DUEQ_URL. If the default port is taken, it picks another.`,
		Example: `  dueq demo`,
		Args: cobra.MatchAll(argCount(0), func(*cobra.Command, []string) error {
			if c.url != "" {
				return errors.New("demo has a Redis of its own, and takes no --url")
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, _ []string) error { return c.demo(cmd.Context(), flags) },
	}
	addSiteFlags(cmd, &flags)
	return cmd
}

func (c *cli) demo(ctx context.Context, flags siteFlags) error {
	s, err := c.listen(flags)
	if err != nil && flags.listen == "" {
		flags.listen = "127.0.0.1:0"
		s, err = c.listen(flags)
	}
	if err != nil {
		return err
	}
	defer s.listener.Close()
	server, err := embedded.Start()
	if err != nil {
		return err
	}
	defer server.Close()
	// Some tasks fail on purpose, and their warnings would push the introduction off the screen.
	log := slog.New(slog.NewTextHandler(c.stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	q, err := dueq.Open(ctx, server.URL(), dueq.Config{Namespace: c.namespaceName(), Logger: log, Observe: s.collector.Observe})
	if err != nil {
		return err
	}
	defer q.Close()
	if err := c.introduce(demoJSON{s.form(q), server.URL()}); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	worked := make(chan error)
	go func() {
		defer stop()
		worked <- demo.Run(ctx, q)
	}()
	err = s.serve(ctx, q)
	stop()
	return cmp.Or(err, <-worked)
}

func (c *cli) introduce(d demoJSON) error {
	if c.json {
		return c.printJSON(d)
	}
	c.say("The dashboard is at %s", d.DashboardURL)
	c.say("")
	c.say("In another terminal:")
	c.say("  export DUEQ_URL=%s%s", d.RedisURL, when(d.Namespace != defaultNamespace, " DUEQ_NAMESPACE="+shellWord(d.Namespace)))
	c.say("  dueq stats")
	c.say("  dueq list --state blocked")
	c.say("")
	c.say("Ctrl-C stops the demo, and nothing is kept.")
	return c.out.err
}
