package policy

import "testing"

func TestPatternMatchesWhatIsRequested(t *testing.T) {
	for _, c := range []struct {
		expression string
		anchor     Anchor
		yes, no    []string
	}{
		{`https://charts\.example\.com`, AtStart,
			[]string{"https://charts.example.com", "https://CHARTS.example.com/a", "https://charts.example.com:8443/a", "https://u:p@charts.example.com"},
			[]string{"https://charts.example.com.other.test", "https://charts.example.community/", "https://charts.example.com@other.test"}},
		{`https://charts\.example\.com/stable/`, AtStart,
			[]string{"https://charts.example.com:443/stable/a.tgz", "https://charts.example.com/stable"},
			[]string{"https://charts.example.com:444/stable/", "https://charts.example.com/stable/%2e%2e/other"}},
		{`https://charts\.example\.com:443/`, AtStart, []string{"https://charts.example.com/a"}, nil},
		{`http://localhost:80`, AtStart, []string{"http://localhost/a"}, []string{"http://localhost:8080"}},
		{`https://`, AtStart, []string{"https://any.test"}, []string{"http://any.test"}},
		{`https://a|https://a\.test`, AtStart, []string{"https://a.test"}, nil},
		{`git@github\.com`, AtStart, []string{"git@github.com:org/a"}, []string{"git@github.com.other.test:org/a"}},
		{`https://.*\.example\.com`, Whole, []string{"https://a.example.com/"},
			[]string{"https://other.test#.example.com", "https://other.test?.example.com"}},
		{`https://example\.com.*`, Whole, nil, []string{"https://example.com@other.test", `https://example.com\@other.test`}},
		{`ssh://git@example\.com/.*`, Whole, []string{"ssh://git@example.com:22/a"}, []string{"ssh://root@example.com/a"}},
		{`github\.com`, Anywhere, []string{"https://github.com/org/a", "git@github.com:org/a"},
			[]string{"https://github.com.other.test/a", "github.com@other.test:a", "https://other.test/a#github.com"}},
	} {
		pattern, err := Compile(c.expression, c.anchor)
		if err != nil {
			t.Fatal(err)
		}
		for want, addresses := range map[bool][]string{true: c.yes, false: c.no} {
			for _, address := range addresses {
				if pattern.Matches(address) != want {
					t.Errorf("%s on %s: want %v", c.expression, address, want)
				}
			}
		}
	}
}

func TestPatternEqualsTheValueAsPlainText(t *testing.T) {
	rules := rulesOf(t, `[{metadata: {name: p}, gitRepo: {allowedRepoPatterns: ['https://ok.test/c++', 'https://ok.test/a+b']},
  helmOp: {allowedChartPatterns: ['app(1)']}}]`, "")
	expect(t, "no expression", rules.Git("repo", "https://ok.test/c++"), "")
	expect(t, "another expression", rules.Git("repo", "https://ok.test/a+b/"), "")
	expect(t, "a chart", rules.Chart("https://any.test", "app(1)"), "")
	expect(t, "neither", rules.Git("repo", "https://ok.test/c"), "is not allowed")
}
