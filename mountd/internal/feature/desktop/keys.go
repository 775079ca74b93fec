package desktop

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"harness/fs"
)

const maxKeys = 100

// keysymOf returns X's number for a character.
func keysymOf(r rune) rune {
	if r <= unicode.MaxLatin1 {
		return r
	}
	return 0x01000000 + r
}

// Key presses keys in turn, each a name or a character after any modifiers: ctrl+shift+Tab.
func Key(chords []string) (Action, error) {
	if len(chords) == 0 {
		return nil, fs.Errorf(syscall.EINVAL, "the key is missing")
	}
	if len(chords) > maxKeys {
		return nil, fs.Errorf(syscall.EINVAL, "there are %d keys; press up to %d at a time", len(chords), maxKeys)
	}
	action := Action{"input", "key", "--delay", "0"}
	for _, chord := range chords {
		names := strings.Split(chord, "+")
		if chord == "+" || strings.HasSuffix(chord, "++") {
			names = append(names[:len(names)-2], "+")
		}
		for i, name := range names {
			if len(names) > 1 {
				name = strings.ToLower(name) // Ctrl+L means no shift
			}
			keysym := keysymNamed(name)
			if keysym == "" {
				return nil, fs.Errorf(syscall.EINVAL, "there is no key %.40q; use an ASCII character, F1 to F12, Enter, Tab, Escape, Space, "+
					"Backspace, Delete, Insert, Home, End, PageUp, PageDown, Up, Down, Left or Right, after any of ctrl+, shift+, alt+ and super+", names[i])
			}
			if i < len(names)-1 && !slices.Contains([]string{"Control_L", "Shift_L", "Alt_L", "Super_L"}, keysym) {
				return nil, fs.Errorf(syscall.EINVAL, "%.40q cannot be held; before a + put ctrl, shift, alt or super", names[i])
			}
			names[i] = keysym
		}
		action = append(action, strings.Join(names, "+"))
	}
	return action, nil
}

var functionKey = regexp.MustCompile(`^f([1-9]|1[0-2])$`)

// keysymNamed knows keys by the names of X, of browsers and of keycaps. It returns "" for none.
func keysymNamed(name string) string {
	if len(name) == 1 && name[0] >= ' ' && name[0] <= '~' {
		return fmt.Sprintf("%#x", name[0])
	}
	name = strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name))
	if functionKey.MatchString(name) {
		return strings.ToUpper(name)
	}
	for _, spellings := range []string{
		"Control_L ctrl control", "Shift_L shift", "Alt_L alt option", "Super_L super meta win cmd",
		"Return enter", "Tab", "Escape esc", "space", "BackSpace", "Delete del", "Insert ins", "Home", "End", "Menu",
		"Prior pageup pgup", "Next pagedown pgdn", "Up arrowup", "Down arrowdown", "Left arrowleft", "Right arrowright",
		"plus", "minus", "equal", "comma", "period", "slash", "backslash", "semicolon", "apostrophe", "grave", "bracketleft", "bracketright",
	} {
		if slices.Contains(strings.Fields(strings.ToLower(strings.ReplaceAll(spellings, "_", ""))), name) {
			return strings.Fields(spellings)[0]
		}
	}
	return ""
}
