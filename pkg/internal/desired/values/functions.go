package values

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// unrepeatable functions draw from the system's randomness inside libraries that
// cannot be seeded.
var unrepeatable = []string{
	"bcrypt", "htpasswd", "encryptAES", "genPrivateKey", "genCA", "genCAWithKey",
	"genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
}

var sharedFunctions = sync.OnceValue(func() template.FuncMap {
	functions := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName"} {
		delete(functions, name)
	}
	for _, name := range unrepeatable {
		functions[name] = func(...any) (string, error) {
			return "", errors.New("its result differs on every call, which would upgrade the release without end; " +
				"put the result in a Secret and use helm.valuesFrom")
		}
	}
	// Sprig returns these in the order of a Go map.
	functions["keys"] = func(trees ...Tree) []string {
		keys := []string{}
		for _, tree := range trees {
			keys = append(keys, slices.Sorted(maps.Keys(tree))...)
		}
		return keys
	}
	functions["values"] = func(tree Tree) []any {
		items := []any{}
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			items = append(items, tree[key])
		}
		return items
	}
	// The built-in functions that return text are listed so that they are metered.
	maps.Copy(functions, template.FuncMap{
		"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
	})
	return functions
})

const (
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits  = "0123456789"
)

// seededFunctions are Sprig's random and time functions, made to give the same
// results each time for one seed.
func seededFunctions(c *randomSource, now time.Time) template.FuncMap {
	random := rand.New(c)
	draw := func(count int) []byte {
		out := make([]byte, max(count, 0))
		_, _ = c.source().Read(out)
		return out
	}
	from := func(alphabet string) func(int) string {
		return func(count int) string {
			out := make([]byte, max(count, 0))
			for i := range out {
				out[i] = alphabet[random.IntN(len(alphabet))]
			}
			return string(out)
		}
	}
	// Sprig reads the clock when a date is of any other type.
	moment := func(date any) time.Time {
		switch d := date.(type) {
		case time.Time:
			return d
		case int:
			return time.Unix(int64(d), 0)
		case int64:
			return time.Unix(d, 0)
		}
		return now
	}
	inZone := func(layout string, date any, zone string) string {
		return sharedFunctions()["dateInZone"].(func(string, any, string) string)(layout, moment(date), zone)
	}
	return template.FuncMap{
		"randAlphaNum": from(letters + digits),
		"randAlpha":    from(letters),
		"randNumeric":  from(digits),
		"randAscii":    from(letters + digits + " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"),
		"randBytes":    func(count int) string { return base64.StdEncoding.EncodeToString(draw(count)) },
		"randInt":      func(low, high int) int { return low + random.IntN(high-low) },
		"uuidv4": func() string {
			b := draw(16)
			b[6], b[8] = b[6]&0x0F|0x40, b[8]&0x3F|0x80
			return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
		},
		"shuffle": func(text string) string {
			runes := []rune(text)
			random.Shuffle(len(runes), func(i, j int) { runes[i], runes[j] = runes[j], runes[i] })
			return string(runes)
		},
		"now":            now.UTC,
		"ago":            func(date any) string { return now.Sub(moment(date)).Round(time.Second).String() },
		"date":           func(layout string, date any) string { return inZone(layout, date, "UTC") },
		"dateInZone":     inZone,
		"date_in_zone":   inZone,
		"htmlDate":       func(date any) string { return inZone(time.DateOnly, date, "UTC") },
		"htmlDateInZone": func(date any, zone string) string { return inZone(time.DateOnly, date, zone) },
		"durationRound": func(duration any) string {
			if date, isTime := duration.(time.Time); isTime {
				duration = int64(now.Sub(date))
			}
			return sharedFunctions()["durationRound"].(func(any) string)(duration)
		},
	}
}

var clockCall = regexp.MustCompile(`\$\{(?:[^}"]*[^}".$\w])?(now|ago)\b`)

// ClockCalls names the functions of time that templates in value
// call, so that their author can be told that these do not vary.
func ClockCalls(value any) []string {
	var names []string
	for _, text := range stringsIn(value) {
		for _, m := range clockCall.FindAllStringSubmatch(text, -1) {
			names = append(names, m[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
