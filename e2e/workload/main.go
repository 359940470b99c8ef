// Command workload is the one program in the images that the node tests run.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const usage = `Usage:
  workload               run until SIGTERM
  workload follow FILE   the same, and print the file whenever it has changed
  workload login URL     log in with $PASSWORD and then listen on port 8080, or exit with 3 if that is refused
  workload say TEXT      print the text and succeed
  workload fail TEXT     print the text and exit with 3`

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	switch args := os.Args[1:]; {
	case len(args) == 0:
		<-stop
	case len(args) == 2 && args[0] == "follow":
		follow(args[1], stop)
	case len(args) == 2 && args[0] == "login":
		if err := login(args[1], os.Getenv("PASSWORD")); err != nil {
			fmt.Println(err)
			os.Exit(3)
		}
		go func() { fmt.Println(http.ListenAndServe(":8080", nil)) }()
		<-stop
	case len(args) == 2 && args[0] == "say":
		fmt.Println(args[1])
	case len(args) == 2 && args[0] == "fail":
		fmt.Println(args[1])
		os.Exit(3)
	default:
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
}

func login(url, password string) error {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.SetBasicAuth("workload", password)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the login was refused: %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

func follow(path string, stop <-chan os.Signal) {
	var last []byte
	for tick := time.Tick(200 * time.Millisecond); ; {
		if data, err := os.ReadFile(path); err == nil && !bytes.Equal(data, last) {
			fmt.Printf("%s\n", data)
			last = data
		}
		select {
		case <-stop:
			return
		case <-tick:
		}
	}
}
