package gitsource

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/proxy"
)

// connect opens the connection for SSH, through the proxy that HTTPS to the same host and port would take.
func (r *Repos) connect(ctx context.Context, u URL, a Access) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	via, err := r.proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: u.address()}})
	if err != nil {
		return nil, err
	}
	if via == nil {
		return dialer.DialContext(ctx, "tcp", u.address())
	}
	var socket net.Conn
	if via.Scheme == "socks5" || via.Scheme == "socks5h" {
		socket, err = throughSOCKS(ctx, dialer, via, u.address())
	} else {
		socket, err = throughCONNECT(ctx, dialer, via, u.address(), a)
	}
	if err != nil {
		return nil, fmt.Errorf("reaching %s through the proxy %s: %w; to go there directly, add %s to NO_PROXY",
			u.address(), via.Host, err, u.Host)
	}
	return socket, nil
}

func throughSOCKS(ctx context.Context, dialer *net.Dialer, via *url.URL, address string) (net.Conn, error) {
	socks, err := proxy.FromURL(via, dialer)
	if err != nil {
		return nil, err
	}
	return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address) // as every SOCKS5 dialer is
}

func throughCONNECT(ctx context.Context, dialer *net.Dialer, via *url.URL, address string, a Access) (_ net.Conn, err error) {
	raw, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), defaultPorts[via.Scheme])))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	defer func() {
		if stop(); err != nil {
			_ = raw.Close()
		}
	}()
	socket := raw
	if via.Scheme == "https" {
		config, err := tlsConfig(a)
		if err != nil {
			return nil, err
		}
		config.ServerName = via.Hostname()
		socket = tls.Client(raw, config)
	}

	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		login := base64.StdEncoding.EncodeToString([]byte(via.User.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+login)
	}
	if err := request.Write(socket); err != nil {
		return nil, err
	}
	const maxHeader = 1 << 20
	buffered := bufio.NewReader(io.LimitReader(socket, maxHeader))
	// The answer's body is the tunnel, and closing it would read that to its end.
	answer, err := http.ReadResponse(buffered, request)
	if err != nil {
		return nil, err
	}
	if answer.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered CONNECT with %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	}
	// An SSH server speaks first, so its greeting may have arrived with the proxy's answer.
	return tunnel{Conn: socket, from: io.MultiReader(io.LimitReader(buffered, int64(buffered.Buffered())), socket)}, nil
}

type tunnel struct {
	net.Conn
	from io.Reader
}

func (t tunnel) Read(p []byte) (int, error) { return t.from.Read(p) }
