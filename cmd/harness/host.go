package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"harness/mountd"
)

func setupCommand() *cli.Command {
	return &cli.Command{
		Name:  "setup",
		Usage: "make the kernel, the images and a back end ready; safe to repeat",
		Action: func(c *cli.Context) error {
			home, err := mountd.OpenHome()
			if err != nil {
				return err
			}
			return mountd.Setup(c.Context, home, os.Stderr)
		},
	}
}

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "say what works on this host, which back end it will use, and why",
		Flags: []cli.Flag{&cli.BoolFlag{Name: "again", Usage: "repeat the trial boots"}},
		Action: func(c *cli.Context) error {
			home, err := mountd.OpenHome()
			if err != nil {
				return err
			}
			return mountd.Doctor(c.Context, home, c.Bool("again"), os.Stdout, os.Stderr)
		},
	}
}
