package egress

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
)

// swap puts values in place of placeholders, and returns the names it used.
func swap(header http.Header, secrets []Secret) (used []string) {
	budget := maxSwaps
	replace := func(text string) string {
		for _, secret := range secrets {
			count := strings.Count(text, secret.Placeholder)
			budget -= count
			if count > 0 && budget >= 0 {
				text = strings.ReplaceAll(text, secret.Placeholder, secret.Value())
				used = append(used, secret.Name)
			}
		}
		return text
	}
	inBase64 := func(digits string, encoding *base64.Encoding) string {
		if text, err := base64.RawStdEncoding.DecodeString(strings.Trim(digits, " =")); err == nil {
			if swapped := replace(string(text)); swapped != string(text) {
				return encoding.EncodeToString([]byte(swapped))
			}
		}
		return replace(digits)
	}
	for name, values := range header {
		if name == "Host" { // under a wildcard, a host's name may hold a placeholder
			continue
		}
		for i, value := range values {
			switch scheme, credentials, spaced := strings.Cut(value, " "); {
			case spaced && strings.EqualFold(scheme, "Basic"):
				values[i] = scheme + " " + inBase64(credentials, base64.StdEncoding)
			case strings.HasSuffix(name, "-Bin"): // gRPC's binary metadata
				values[i] = inBase64(value, base64.RawStdEncoding)
			default:
				values[i] = replace(value)
			}
		}
	}
	slices.Sort(used)
	return slices.Compact(used)
}
