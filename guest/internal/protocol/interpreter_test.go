package protocol

import (
	"slices"
	"strings"
	"testing"
)

func TestInterpreter(t *testing.T) {
	for script, want := range map[string][]string{
		"echo\n#!/bin/perl\n":             nil,
		"#! \r\necho":                     nil,
		"#!/bin/perl":                     {"/bin/perl"},
		"#! /bin/perl\t-w \r\nprint\n":    {"/bin/perl", "-w"},
		"#!/bin/bash -euo pipefail\n":     {"/bin/bash", "-euo", "pipefail"},
		"#!/usr/bin/env python3 -u\n":     {"/usr/bin/env", "python3", "-u"},
		"#!/usr/bin/env -S A='b  c' sh\n": {"/usr/bin/env", "-S A='b  c' sh"},
		"#!/usr/bin/python3 -S -u\n":      {"/usr/bin/python3", "-S", "-u"},
	} {
		if got := Interpreter([]byte(script)); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", script, got, want)
		}
	}
}

func FuzzInterpreter(f *testing.F) {
	f.Add("/usr/bin/env -S a\x00b c\r\nrest")
	f.Fuzz(func(t *testing.T, line string) {
		for _, word := range Interpreter([]byte("#!" + line)) {
			if word == "" || strings.ContainsAny(word, "\x00\n") || !strings.Contains(line, word) {
				t.Fatalf("%q gives the word %q", line, word)
			}
		}
	})
}
