package fence

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestNoWriteArrivesAfterTheDeadline(t *testing.T) {
	var writes atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err == nil && r.Method != http.MethodGet {
			writes.Add(1)
		}
	}))
	var deadline Deadline
	send := func(method string, whileDialing func()) error {
		dial := func(ctx context.Context, network, address string) (net.Conn, error) {
			whileDialing()
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		request, err := http.NewRequestWithContext(t.Context(), method, server.URL, strings.NewReader("{}"))
		if err != nil {
			t.Fatal(err)
		}
		response, err := Fence(deadline.Holds).Wrap(&http.Transport{DialContext: dial}).RoundTrip(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}

	deadline.Renewed(time.Now(), time.Hour)
	if err := send(http.MethodPut, func() {}); err != nil {
		t.Errorf("a write in time gives %v", err)
	}
	if err := send(http.MethodPut, deadline.Clear); err == nil {
		t.Error("a write that was overtaken by the deadline has succeeded")
	}
	deadline.Renewed(time.Now().Add(-59*time.Minute), time.Hour)
	if err := send(http.MethodDelete, func() {}); !errors.Is(err, ErrClosed) {
		t.Errorf("a write just before the Lease ends gives %v", err)
	}
	if err := send(http.MethodGet, func() {}); err != nil {
		t.Errorf("a read gives %v", err)
	}
	if server.Close(); writes.Load() != 1 {
		t.Errorf("%d writes have arrived, want 1", writes.Load())
	}
}
