package window

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// cron is an expression in Quartz's syntax. It deals in wall-clock times, which are written as if they were in UTC.
//
// The library that Fleet uses cannot be asked about an arbitrary moment. It skips the opening of "15W" when it is asked
// on that very day, and turns a date that does not exist, such as 30 February, into another or loops on it.
type cron struct {
	// Each list is sorted.
	seconds, minutes, hours, months, years []int
	onDay                                  func(day time.Time) bool
}

const firstYear, lastYear = 1970, 2199

var (
	monthNames   = strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")
	weekdayNames = strings.Fields("SUN MON TUE WED THU FRI SAT")
	shorthands   = map[string]string{
		"@yearly": "0 0 0 1 1 *", "@monthly": "0 0 0 1 * *", "@weekly": "0 0 0 * * 1",
		"@daily": "0 0 0 * * *", "@hourly": "0 0 * * * *",
	}
)

func parseCron(expression string) (*cron, error) {
	if long, found := shorthands[strings.TrimSpace(expression)]; found {
		expression = long
	}
	texts := strings.Fields(strings.ToUpper(expression))
	if len(texts) != 6 && len(texts) != 7 {
		return nil, fmt.Errorf("it has %d fields, and needs second, minute, hour, day of month, month, day of week "+
			`and optionally year, as in "0 0 22 ? * MON-FRI"`, len(texts))
	}
	texts = append(texts, "*")
	var c cron
	var errs [6]error
	c.seconds, errs[0] = field{"second", 0, 59, nil}.parse(texts[0])
	c.minutes, errs[1] = field{"minute", 0, 59, nil}.parse(texts[1])
	c.hours, errs[2] = field{"hour", 0, 23, nil}.parse(texts[2])
	c.months, errs[3] = field{"month", 1, 12, monthNames}.parse(texts[4])
	c.years, errs[4] = field{"year", firstYear, lastYear, nil}.parse(texts[6])
	switch {
	case isAny(texts[5]):
		c.onDay, errs[5] = parseDayOfMonth(texts[3])
	case isAny(texts[3]):
		c.onDay, errs[5] = parseDayOfWeek(texts[5])
	default:
		errs[5] = errors.New(`it has both a day of month and a day of week: write "?" for one of them`)
	}
	return &c, cmp.Or(errs[:]...)
}

func isAny(text string) bool { return text == "*" || text == "?" }

// field describes one field of an expression. names, if there are any, stand for the values from 1.
type field struct {
	name      string
	low, high int
	names     []string
}

func (f field) value(text string) (int, error) {
	if i := slices.Index(f.names, text); i >= 0 {
		return i + 1, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < f.low || n > f.high {
		return 0, fmt.Errorf("%.20q is no %s: use %d to %d", text, f.name, f.low, f.high)
	}
	return n, nil
}

// parse reads a list of values, ranges and steps.
func (f field) parse(text string) (values []int, err error) {
	for item := range strings.SplitSeq(text, ",") {
		span, stepText, hasStep := strings.Cut(item, "/")
		fromText, toText, isRange := strings.Cut(span, "-")
		from, to, step := f.low, f.high, 1
		if !isAny(span) {
			if from, err = f.value(fromText); err == nil && isRange {
				to, err = f.value(toText)
			} else if !hasStep {
				to = from
			}
		}
		if err == nil && hasStep {
			step, err = field{"step for the " + f.name, 1, f.high, nil}.value(stepText)
		}
		if err != nil {
			return nil, err
		}
		if from > to {
			return nil, fmt.Errorf("the range %.20q runs backwards: write it as a list of two ranges", span)
		}
		for n := from; n <= to; n += step {
			values = append(values, n)
		}
		slices.Sort(values)
		values = slices.Compact(values)
	}
	return values, nil
}

func lastDayOf(day time.Time) int { return day.AddDate(0, 0, 1-day.Day()).AddDate(0, 1, -1).Day() }

func parseDayOfMonth(text string) (func(time.Time) bool, error) {
	f := field{"day of month", 1, 31, nil}
	switch text {
	case "L":
		return func(day time.Time) bool { return day.Day() == lastDayOf(day) }, nil
	case "LW":
		text = "31W"
	}
	if offset, found := strings.CutPrefix(text, "L-"); found {
		n, err := f.value(offset)
		return func(day time.Time) bool { return day.Day() == lastDayOf(day)-n }, err
	}
	if date, found := strings.CutSuffix(text, "W"); found {
		n, err := f.value(date)
		return func(day time.Time) bool { return day.Day() == nearestWeekday(day, n) }, err
	}
	values, err := f.parse(text)
	return func(day time.Time) bool { return slices.Contains(values, day.Day()) }, err
}

// nearestWeekday returns the day from Monday to Friday that is nearest to a date, within the month of day.
func nearestWeekday(day time.Time, date int) int {
	last := lastDayOf(day)
	date = min(date, last)
	switch weekday := day.AddDate(0, 0, date-day.Day()).Weekday(); {
	case weekday == time.Saturday && date == 1:
		return 3
	case weekday == time.Saturday:
		return date - 1
	case weekday == time.Sunday && date == last:
		return date - 2
	case weekday == time.Sunday:
		return date + 1
	}
	return date
}

func parseDayOfWeek(text string) (func(time.Time) bool, error) {
	f := field{"day of week", 1, 7, weekdayNames}
	weekdayOf := func(day time.Time) int { return int(day.Weekday()) + 1 }
	if text == "L" {
		text = "7L"
	}
	if name, found := strings.CutSuffix(text, "L"); found {
		n, err := f.value(name)
		return func(day time.Time) bool { return weekdayOf(day) == n && day.Day()+7 > lastDayOf(day) }, err
	}
	if name, ordinal, found := strings.Cut(text, "#"); found {
		n, err := f.value(name)
		if err != nil {
			return nil, err
		}
		week, err := field{"week of a month", 1, 5, nil}.value(ordinal)
		return func(day time.Time) bool { return weekdayOf(day) == n && (day.Day()+6)/7 == week }, err
	}
	values, err := f.parse(text)
	return func(day time.Time) bool { return slices.Contains(values, weekdayOf(day)) }, err
}

// next returns the first match after a wall-clock time, or the zero time if there is none.
func (c *cron) next(after time.Time) time.Time {
	from := after.Truncate(time.Second).Add(time.Second)
	for day := from.Truncate(24 * time.Hour); day.Year() <= c.years[len(c.years)-1]; {
		if !slices.Contains(c.months, int(day.Month())) || !slices.Contains(c.years, day.Year()) {
			day = time.Date(day.Year(), day.Month()+1, 1, 0, 0, 0, 0, time.UTC)
			continue
		}
		if c.onDay(day) {
			if second, found := c.secondOfDay(int(max(0, from.Sub(day)) / time.Second)); found {
				return day.Add(time.Duration(second) * time.Second)
			}
		}
		day = day.AddDate(0, 0, 1)
	}
	return time.Time{}
}

// secondOfDay returns the first matching second of a day that is not before from.
func (c *cron) secondOfDay(from int) (_ int, found bool) {
	for _, hour := range c.hours {
		if hour < from/3600 {
			continue
		}
		for _, minute := range c.minutes {
			start := hour*3600 + minute*60
			if i, _ := slices.BinarySearch(c.seconds, from-start); i < len(c.seconds) {
				return start + c.seconds[i], true
			}
		}
	}
	return 0, false
}
