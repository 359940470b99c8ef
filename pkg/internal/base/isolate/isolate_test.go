package isolate

import (
	"bytes"
	"context"
	"errors"
	"log"
	"math"
	"os"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func TestMain(m *testing.M) {
	Enable(Limits{})
	os.Exit(m.Run())
}

type testShared struct {
	Text  string
	calls int
}

type testOutput struct {
	PID, Calls int
	Text       string
	Values     Tree
}

type testInput struct {
	Do     string
	Values Tree
}

var sink [][]byte

func deeper(n int) int {
	if n == math.MaxInt {
		return 0
	}
	return deeper(n+1) + 1
}

var testFunc = Define("the test", func(shared *testShared, in testInput, get Get) (testOutput, error) {
	shared.calls++
	out := testOutput{PID: os.Getpid(), Calls: shared.calls, Text: shared.Text, Values: in.Values}
	switch in.Do {
	case "spin":
		for time.Now().Year() > 0 {
			out.Calls++
		}
	case "recurse":
		out.Calls = deeper(0)
	case "grow":
		for {
			sink = append(sink, bytes.Repeat([]byte{1}, 1<<20))
		}
	case "leap":
		sink = append(sink, bytes.Repeat([]byte{1}, 16<<30))
	case "panic":
		panic(shared.Text)
	case "fail":
		return out, errors.New("refused")
	case "log":
		log.Print(shared.Text)
	case "get":
		response, err := get(context.Background(), "/path")
		out.Text = string(response.Body)
		return out, err
	}
	return out, nil
})

func usePool(t *testing.T, p *pool) {
	before := active.Swap(p)
	t.Cleanup(func() {
		for active.Store(before); p != nil; {
			c := p.takeIdle()
			if c == nil {
				return
			}
			c.end()
		}
	})
}

func TestValuesKeepTheirTypesAndAChildItsSharedInput(t *testing.T) {
	usePool(t, newPool(Limits{}.withDefaults()))
	given := Tree{"int": int64(1), "float": 1.0, "wide": []any{uint64(math.MaxUint64)}, "null": nil, "bytes": "\xff", "map": map[string]any{}}
	for n := range 3 {
		out, err := testFunc.Call(t.Context(), &testShared{Text: "same"}, testInput{Values: given}, nil)
		if err != nil || out.PID == os.Getpid() || out.Calls != n+1 || !reflect.DeepEqual(out.Values, given) {
			t.Fatalf("call %d: %#v, %v", n, out, err)
		}
	}
	get := func(_ context.Context, path string) (Response, error) {
		return Response{Body: []byte("read " + path)}, nil
	}
	out, err := testFunc.Call(t.Context(), &testShared{Text: "other"}, testInput{Do: "get"}, get)
	if err != nil || out.Calls != 1 || out.Text != "read /path" {
		t.Fatalf("%#v, %v", out, err)
	}

	if err := syscall.Kill(out.PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if next, err := testFunc.Call(t.Context(), &testShared{}, testInput{}, nil); err != nil || next.PID == out.PID {
		t.Errorf("after an idle child was killed: %#v, %v", next, err)
	}
}

func TestFailures(t *testing.T) {
	for do, want := range map[string]string{
		"spin": "time limit of 1s", "recurse": "memory limit of 64Mi", "grow": "memory limit of 64Mi", "leap": "memory limit of 64Mi",
		"panic": "ended in a panic", "fail": "refused",
	} {
		limits := Limits{Timeout: time.Minute, Memory: MinMemory}
		if do == "spin" {
			limits.Timeout = time.Second
		}
		usePool(t, newPool(limits))
		_, err := testFunc.Call(t.Context(), &testShared{Text: "hunter2"}, testInput{Do: do}, nil)
		if !fault.IsPermanent(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("%s: %v", do, err)
		}
		if limit := strings.Contains(want, "limit"); IsStopped(err) != limit || limit && fault.Delay(err) != limitBackoff.First {
			t.Errorf("%s: %v has the delay %s", do, err, fault.Delay(err))
		} else if limit {
			// A second failure would have doubled the pause.
			_, err = testFunc.Call(t.Context(), &testShared{Text: "hunter2"}, testInput{Do: do}, nil)
			if !IsStopped(err) || fault.Delay(err) > limitBackoff.First {
				t.Errorf("%s was run again: %v, with the delay %s", do, err, fault.Delay(err))
			}
		}
		if _, err := testFunc.Call(t.Context(), &testShared{}, testInput{}, nil); err != nil && do != "spin" {
			t.Errorf("after %s: %v", do, err)
		}
	}
}

func TestCallsThatNeverEndLeaveRoomForOthers(t *testing.T) {
	p := newPool(Limits{Timeout: time.Hour}.withDefaults())
	usePool(t, p)
	ctx, cancel := context.WithCancel(For(t.Context(), "tenant", "cluster"))
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()
	started, ended := make(chan struct{}, 100), make(chan error, 100)
	hang := func(ctx context.Context, _ string) (Response, error) {
		started <- struct{}{}
		<-ctx.Done()
		return Response{}, ctx.Err()
	}
	for n := range slowSlots + p.quickSlots {
		calls.Go(func() {
			_, err := testFunc.Call(ctx, &testShared{Text: strings.Repeat("x", n)}, testInput{Do: "get"}, hang)
			ended <- err
		})
	}
	for range slowSlots + p.quickSlots {
		<-started
	}
	if _, err := testFunc.Call(ctx, &testShared{}, testInput{}, nil); err != nil {
		t.Fatal(err)
	}
	if err := <-ended; !IsStopped(err) || !fault.IsWaiting(err) || fault.Delay(err) == 0 {
		t.Errorf("the call that made room ended with %v", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hasSlowSlotFor(&slot{tenant: "tenant"}) || !p.hasSlowSlotFor(&slot{tenant: "other"}) {
		t.Error("only another tenant should find a slow slot")
	}
}

func TestQuickCallsShareOneChild(t *testing.T) {
	p := newPool(Limits{}.withDefaults())
	first, second := &slot{granted: make(chan struct{})}, &slot{granted: make(chan struct{})}
	p.waiting = []*slot{first, second}
	if p.schedule(); len(p.running) != 1 {
		t.Fatalf("%d calls run before any has waited", len(p.running))
	}
	if p.widen(); len(p.running) != 2 {
		t.Errorf("%d calls run after one has waited", len(p.running))
	}
}

func TestTheLargestCallMakesRoomInMemory(t *testing.T) {
	p := newPool(Limits{}.withDefaults())
	large, small := &slot{}, &slot{}
	for _, each := range []*slot{large, small} {
		if _, err := p.acquire(t.Context(), each, false); err != nil {
			t.Fatal(err)
		}
	}
	p.report(large, usage{Memory: 500 << 20}, false)
	if p.report(small, usage{Memory: 200 << 20}, false); large.ctx.Err() != nil {
		t.Fatal("a call was stopped while there was room")
	}
	if p.report(small, usage{Memory: 300 << 20}, false); large.ctx.Err() == nil || small.ctx.Err() != nil {
		t.Errorf("the large call has %v, and the small one %v", large.ctx.Err(), small.ctx.Err())
	}
}

func TestWithoutChildrenACallLogsNothingToTheHost(t *testing.T) {
	usePool(t, nil)
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	out, err := testFunc.Call(t.Context(), &testShared{Text: "hunter2"}, testInput{Do: "log"}, nil)
	log.Print("the host's own")
	if err != nil || out.PID != os.Getpid() || strings.Contains(logged.String(), "hunter2") || !strings.Contains(logged.String(), "own") {
		t.Errorf("%+v, %v, and the log has %q", out, err, &logged)
	}
}
