package main

import (
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
)

// userFlag picks a user of the guest for one command. Its help goes on from doing.
func userFlag(doing string) cli.Flag {
	return &cli.GenericFlag{Name: "user", Aliases: []string{"u"}, Value: new(userName), DefaultText: "the sandbox's",
		Usage: doing + " `USER`: NAME, UID, NAME:GROUP or UID:GID"}
}

// A userName is never empty: an unset variable in a script must not come to mean root.
type userName string

func (u *userName) Set(value string) error {
	if *u = userName(strings.TrimSpace(value)); *u == "" {
		return syscall.EINVAL
	}
	return nil
}

func (u *userName) String() string { return string(*u) }
