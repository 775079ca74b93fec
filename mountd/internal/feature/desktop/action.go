package desktop

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"harness/fs"
)

// An Action is the arguments of the guest's program.
type Action []string

const (
	maxNotches = 100
	maxTyped   = 4000 // characters
	maxURL     = 8000
)

// Parse reads an action's words. Type and open take one, which is used as it is.
func Parse(name string, words []string) (Action, error) {
	if read := map[string]func(string) (Action, error){"type": Type, "open": Open}[name]; read != nil {
		if len(words) > 1 {
			return nil, fs.Errorf(syscall.EINVAL, "%s takes one text", name)
		}
		return read(strings.Join(words, ""))
	}
	if read := map[string]func([]string) (Action, error){"move": Move, "click": Click, "scroll": Scroll, "key": Key}[name]; read != nil {
		return read(words)
	}
	return nil, fs.Errorf(syscall.EINVAL, "the action is %.40q, and must be move, click, scroll, type, key or open", name)
}

// Move reads X Y.
func Move(words []string) (Action, error) {
	move, rest, err := cutPlace(words)
	if err == nil && (len(rest) > 0 || len(move) == 1) {
		err = fs.Errorf(syscall.EINVAL, "%.40q is not a place; give X and Y as whole numbers", strings.Join(words, " "))
	}
	return move, err
}

func coordinate(axis, text string, size int) (string, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n >= size {
		return "", fs.Errorf(syscall.EINVAL, "%s is %.40q, and must be a whole number from 0 to %d", axis, text, size-1)
	}
	return strconv.Itoa(n), nil
}

// cutPlace takes X Y, or X,Y, off the front of words, if they begin with no name.
func cutPlace(words []string) (move Action, rest []string, err error) {
	words = strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(words, " "), ",", " ")))
	switch {
	case len(words) == 0 || unicode.IsLetter(rune(words[0][0])):
		return Action{"input"}, words, nil
	case len(words) == 1:
		return nil, nil, fs.Errorf(syscall.EINVAL, "x is %.40q, and y is missing", words[0])
	}
	x, xErr := coordinate("x", words[0], Width)
	y, yErr := coordinate("y", words[1], Height)
	return Action{"input", "mousemove", x, y}, words[2:], cmp.Or(xErr, yErr)
}

// Click reads [X Y] [left|middle|right] [double|triple].
func Click(words []string) (Action, error) {
	move, words, err := cutPlace(words)
	button, times := 1, 1
	for _, word := range words {
		if i := slices.Index([]string{"left", "middle", "right"}, word); i >= 0 {
			button = i + 1
		} else if i := slices.Index([]string{"single", "double", "triple"}, word); i >= 0 {
			times = i + 1
		} else {
			return nil, fs.Errorf(syscall.EINVAL, "%.40q is neither a coordinate nor one of left, middle, right, double and triple", word)
		}
	}
	action := append(move, "click", "--delay", "0", strconv.Itoa(button))
	for range times - 1 {
		// Clicks with one timestamp count as one. Asking where the pointer is
		// waits until the server has stamped the last.
		action = append(action, "getmouselocation", "sleep", "0.01", "click", "--delay", "0", strconv.Itoa(button))
	}
	return action, err
}

// Scroll reads [X Y] up|down|left|right [NOTCHES].
func Scroll(words []string) (Action, error) {
	move, words, err := cutPlace(words)
	if err != nil {
		return nil, err
	}
	if len(words) == 0 || len(words) > 2 {
		return nil, fs.Errorf(syscall.EINVAL, "give a direction, which is up, down, left or right, and at most a number after it")
	}
	words = append(words, "3")
	direction := slices.Index([]string{"up", "down", "left", "right"}, words[0])
	if direction < 0 {
		return nil, fs.Errorf(syscall.EINVAL, "the direction is %.40q, and must be up, down, left or right", words[0])
	}
	notches, err := strconv.Atoi(words[1])
	if err != nil || notches < 1 || notches > maxNotches {
		return nil, fs.Errorf(syscall.EINVAL, "the number of notches is %.40q, and must be from 1 to %d", words[1], maxNotches)
	}
	const wheelUp = 4 // X shows a wheel as four buttons
	return append(move, "click", "--repeat", strconv.Itoa(notches), "--delay", "1", strconv.Itoa(wheelUp+direction)), nil
}

// Type types a text, in which a newline is Enter and a tab is Tab.
func Type(text string) (Action, error) {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	switch length := utf8.RuneCountInString(text); {
	case length == 0:
		return nil, fs.Errorf(syscall.EINVAL, "the text is missing")
	case length > maxTyped:
		return nil, fs.Errorf(syscall.EINVAL, "the text has %d characters; type up to %d at a time", length, maxTyped)
	case !utf8.ValidString(text):
		return nil, fs.Errorf(syscall.EINVAL, "the text is not UTF-8")
	}
	// These have no meaning in X's default keymap.
	spareKeys := []int{93, 97, 103, 120, 132, 149, 154, 168, 178, 183, 184, 197, 202, 217, 219, 222, 230, 248}
	action, start := Action{"type"}, 0
	var keymap string
	var mapped []rune
	for at, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return nil, fs.Errorf(syscall.EINVAL, "the text has the control character %U; press keys with key", r)
		}
		if r <= unicode.MaxASCII || slices.Contains(mapped, r) {
			continue
		}
		if len(mapped) == len(spareKeys) {
			action, start, keymap, mapped = append(action, keymap, text[start:at]), at, "", nil
		}
		keymap += fmt.Sprintf("keycode %d = %#[2]x %#[2]x\n", spareKeys[len(mapped)], keysymOf(r))
		mapped = append(mapped, r)
	}
	return append(action, keymap, text[start:]), nil
}

// Open shows a page. Without a scheme, an address is HTTP and a path is a file of the guest.
func Open(address string) (Action, error) {
	scheme, rest, _ := strings.Cut(address, ":")
	switch scheme = strings.ToLower(scheme); {
	case address == "":
		return nil, fs.Errorf(syscall.EINVAL, "the URL is missing")
	case len(address) > maxURL:
		return nil, fs.Errorf(syscall.EINVAL, "the URL is over the limit of %d bytes", maxURL)
	case address[0] == '/':
		address = (&url.URL{Scheme: "file", Path: address}).String()
	case slices.Contains([]string{"http", "https", "file", "about", "data"}, scheme):
	case strings.HasPrefix(rest, "//") && !strings.Contains(scheme, "/"):
		return nil, fs.Errorf(syscall.EINVAL, "the scheme is %.40q, and must be http, https, file, about or data", scheme)
	default:
		address = "http://" + address
	}
	if strings.HasPrefix(strings.ToLower(address), "http") {
		// Browsers forgive more in a path than Go does, so only the host is checked.
		_, host, _ := strings.Cut(address, "//")
		if u, err := url.Parse("//" + host[:strings.IndexAny(host+"/", "/?#")]); err != nil || u.Hostname() == "" {
			return nil, fs.Errorf(syscall.EINVAL, "%.200q is not a URL; give one such as http://localhost:8000/", address)
		}
	}
	return Action{"open", strings.ReplaceAll(url.QueryEscape(address), "+", "%20")}, nil
}
