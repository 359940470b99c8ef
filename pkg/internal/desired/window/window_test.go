package window

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/reugn/go-quartz/quartz"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func moment(t *testing.T, text string) time.Time {
	t.Helper()
	if text == "" {
		return time.Time{}
	}
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestWindowsFollowTheClock(t *testing.T) {
	const berlin, newYork = "Europe/Berlin", "America/New_York"
	for _, c := range []struct{ name, schedule, duration, zone, now, closes, opens string }{
		{"before", "0 0 22 * * ?", "4h", "UTC", "2027-01-05T21:59:59Z", "", "2027-01-05T22:00:00Z"},
		{"opening", "0 0 22 * * ?", "4h", "UTC", "2027-01-05T22:00:00Z", "2027-01-06T02:00:00Z",
			"2027-01-06T22:00:00Z"},
		{"closing", "0 0 22 * * ?", "4h", "UTC", "2027-01-06T02:00:00Z", "", "2027-01-06T22:00:00Z"},
		{"set back", "0 0 22 * * ?", "4h", "UTC", "2027-01-06T01:00:00Z", "2027-01-06T02:00:00Z",
			"2027-01-06T22:00:00Z"},
		{"Sunday is 1", "0 0 0 ? * 1", "1h", "UTC", "2027-01-01T00:00:00Z", "", "2027-01-03T00:00:00Z"},
		{"into summer", "0 0 12 * * ?", "1h", berlin, "2027-03-27T13:00:00+01:00", "", "2027-03-28T12:00:00+02:00"},
		{"into winter", "0 0 12 * * ?", "1h", newYork, "2027-11-06T13:00:00-04:00", "", "2027-11-07T12:00:00-05:00"},
		{"skipped", "0 30 2 * * ?", "1h", berlin, "2027-03-28T03:10:00+02:00", "", "2027-03-28T03:30:00+02:00"},
		{"skipped, west", "0 30 2 * * ?", "1h", newYork, "2027-03-14T00:00:00-05:00", "", "2027-03-14T03:30:00-04:00"},
		{"repeated", "0 30 2 * * ?", "10m", berlin, "2027-10-31T02:00:00+02:00", "", "2027-10-31T02:30:00+02:00"},
		{"only once", "0 30 2 * * ?", "10m", berlin, "2027-10-31T02:35:00+01:00", "", "2027-11-01T02:30:00+01:00"},
		{"hourly", "0 30 * * * ?", "10m", berlin, "2027-10-31T02:45:00+02:00", "", "2027-10-31T02:30:00+01:00"},
		{
			"across the change", "0 0 1 * * ?", "3h", berlin, "2027-03-28T04:30:00+02:00",
			"2027-03-28T05:00:00+02:00", "2027-03-29T01:00:00+02:00",
		},
		{
			"overlap on a short day", "0 0 12 * * ?", "23h30m", berlin, "2027-03-28T12:10:00+02:00",
			"2027-03-29T11:30:00+02:00", "2027-03-29T12:00:00+02:00",
		},
		{"on the nearest weekday", "0 0 10 15W * ?", "1h", "UTC", "2027-05-14T08:00:00Z", "", "2027-05-14T10:00:00Z"},
		{"within the month", "0 0 10 1W * ?", "1h", "UTC", "2027-04-20T08:00:00Z", "", "2027-05-03T10:00:00Z"},
		{"last weekday", "0 0 10 LW * ?", "1h", "UTC", "2027-02-01T08:00:00Z", "", "2027-02-26T10:00:00Z"},
		{"before the last", "0 0 10 L-2 * ?", "1h", "UTC", "2028-02-01T08:00:00Z", "", "2028-02-27T10:00:00Z"},
		{"fifth Friday", "0 0 10 ? * FRI#5", "1h", "UTC", "2027-02-01T08:00:00Z", "", "2027-04-30T10:00:00Z"},
		{"leap day", "0 0 0 29 2 ?", "1h", "UTC", "2028-03-01T00:00:00Z", "", "2032-02-29T00:00:00Z"},
		{"the last one", "0 0 0 1 1 ? 2027", "48h", "UTC", "2027-01-02T00:00:00Z", "2027-01-03T00:00:00Z", ""},
		{"never again", "0 0 0 1 1 ? 2020", "1h", "UTC", "2027-01-02T00:00:00Z", "", ""},
	} {
		spec := &fleet.ScheduleSpec{Schedule: c.schedule, Duration: fleet.Duration(c.duration), Location: c.zone}
		got, err := At(spec, moment(t, c.now))
		if err != nil || !got.Closes.Equal(moment(t, c.closes)) || !got.Opens.Equal(moment(t, c.opens)) {
			t.Errorf("%s: got %+v and %v, want it to close at %q and open at %q", c.name, got, err, c.closes, c.opens)
		}
	}
}

func TestInvalidSchedulesNameTheirField(t *testing.T) {
	for want, spec := range map[string]fleet.ScheduleSpec{
		"spec.schedule: it has 5 fields":     {Schedule: "0 22 * * *", Duration: "1h"},
		`"24" is no hour`:                    {Schedule: "0 0 24 * * ?", Duration: "1h"},
		`"0" is no day of week`:              {Schedule: "0 0 0 ? * 0", Duration: "1h"},
		`"0" is no step`:                     {Schedule: "0 */0 * * * ?", Duration: "1s"},
		"runs backwards":                     {Schedule: "0 0 22-2 * * ?", Duration: "1m"},
		"both a day of month and":            {Schedule: "0 0 0 1 * MON", Duration: "1h"},
		"a date that does not exist":         {Schedule: "0 0 0 30 2 ?", Duration: "1h"},
		"spec.duration: it must be positive": {Schedule: "@daily"},
		"shorter than the 1h0m0s":            {Schedule: "0 0 9,17,18 * * ?", Duration: "1h"},
		"spec.location":                      {Schedule: "@daily", Duration: "1h", Location: "Mars/Olympus"},
	} {
		if _, err := Parse(&spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", spec, err, want)
		}
	}
}

func TestOpeningsAreThoseOfFleetsLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, expression := range []string{
		"0 0 12 * * ?", "0 0/5 14,18 * * ?", "10-20/3 0-5 14 * * ? *", "0 15 10 ? * MON-FRI", "0 15 10 15 * ?",
		"0 15 10 ? * 6L", "0 15 10 ? * 6#3", "0 15 10 L * ?", "*/20 * * * * *", "0 0 3 1,10-12 jan,JUL ?",
		"0 0 22 * * sat,1", "@weekly", "@hourly",
	} {
		ours, err := parseCron(expression)
		theirs, theirErr := quartz.NewCronTrigger(expression)
		if err != nil || theirErr != nil {
			t.Fatalf("%s: %v, %v", expression, err, theirErr)
		}
		for range 200 {
			after := time.Unix(1_800_000_000+random.Int64N(100_000_000), 0).UTC()
			want, err := theirs.NextFireTime(after.UnixNano())
			if got := ours.next(after); err != nil || got.UnixNano() != want {
				t.Errorf("%s after %s: got %s, want %s (%v)", expression, after, got, time.Unix(0, want).UTC(), err)
				break
			}
		}
	}
}
