package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

// inert writes out the characters that would steer a terminal, in the way that
// JSON does. Newlines and tabs stay.
func inert(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			fmt.Fprintf(&shown, `\u%04x`, r)
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

func oneLine(text string) string {
	return inert(strings.NewReplacer("\n", " ", "\t", " ").Replace(text))
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// printText fails if stdout does, so that a full disk is no success.
func printText(write func(io.Writer)) error {
	out := bufio.NewWriter(os.Stdout)
	write(out)
	return out.Flush()
}

func printLine(line string) error {
	_, err := fmt.Println(oneLine(line))
	return err
}

func printJSON[T any](value T) error { return printIndented(value, "  ") }

func printJSONLine[T any](value T) error { return printIndented(value, "") }

func printIndented(value any, indent string) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := fmt.Print(inert(text.String()))
	return err
}

// printResult prints a new thing's name, or with --json all of it.
func printResult[T any](c *call, value T, name string) error {
	if c.Bool("json") {
		return printJSON(value)
	}
	return printLine(name)
}

// printList obeys --json, and -q with each item's key, and otherwise calls write.
func printList[T any](c *call, items []T, key func(T) string, write func(io.Writer)) error {
	switch {
	case c.Bool("json"):
		return printJSON(append([]T{}, items...))
	case c.Bool("quiet"):
		write = func(out io.Writer) {
			for _, item := range items {
				fmt.Fprintln(out, oneLine(key(item)))
			}
		}
	}
	return printText(write)
}

func table[T any](items []T, heading []string, row func(T) []string) func(io.Writer) {
	return func(out io.Writer) {
		columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		if heading != nil {
			fmt.Fprintln(columns, strings.Join(heading, "\t"))
		}
		for _, item := range items {
			cells := row(item)
			for i, cell := range cells {
				if cells[i] = oneLine(cell); cell == "" {
					cells[i] = "-"
				}
			}
			fmt.Fprintln(columns, strings.Join(cells, "\t"))
		}
		_ = columns.Flush() // out keeps the error
	}
}

func shortID(id string) string { return id[:min(len(id), 12)] }

func marked(current bool, name string) string {
	if current {
		return "* " + name
	}
	return "  " + name
}
