// Spins in a leaf without a frame, on the main goroutine and on another.
package main

import (
	"os"
	"time"
)

var sink int

//go:noinline
func hot() {
	for i := 0; i < 100000; i++ {
		sink += i
	}
}

//go:noinline
func work(rounds int) {
	for i := 0; i < rounds; i++ {
		hot()
		_ = time.Now()
	}
}

//go:noinline
func worker(rounds int, done chan bool) {
	work(rounds)
	done <- true
}

func main() {
	rounds := 1000 * len(os.Args)
	done := make(chan bool)
	go worker(rounds, done)
	<-done
	work(rounds)
}
